//! What the end-to-end tests and the benchmarks share: the real toolchain, scratch folders and
//! running commands. A missing tool fails the test and says how to get it.

pub mod cuda;
mod farm;
mod goals;
pub mod gpu_driver;
pub mod post_link;
mod run;
pub mod runtime_2026;
mod scratch;
mod store;
mod toolchain;

pub use farm::Farm;
pub use goals::Goals;
pub use run::{Cost, Ran, Run, eventually, median_seconds, within};
pub use scratch::Scratch;
pub use store::{stored, stored_value};
pub use toolchain::{
    Dpcpp, OLD_OCLOC, built, case, cuda_flag, fatlink_binary, repository, toolchain_part,
};
