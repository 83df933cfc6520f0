mod envelope;
mod framing;
mod heads;
