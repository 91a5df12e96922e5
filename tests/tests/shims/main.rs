//! The shims folder, the lookup of stock tools, and the cache behind the back-end shims.

mod cache;
mod fake;
mod folder;
mod keys;
mod real;
