mod jwt;
mod stores;
