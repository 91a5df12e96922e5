//! Decides what becomes of each image.

pub mod bundles;
pub mod devices;
pub mod targets;
