mod address;
mod challenge;
mod discovery;
mod orderings;
mod refresh;
mod resource;
mod sign_in;
mod world;
