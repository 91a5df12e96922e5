//! Decides what becomes of each image.

pub mod devices;
pub mod targets;
