//! Which image a device gets, and why.
//!
//! `fit` and `intel` have the vendors' rules for code, and `sycl` the SYCL runtime's for images. `assess` holds
//! one image against a device, `imports` adds what it must be linked with, and `plan` ranks the
//! images of a kernel. `memo` keeps plans, and `explain` draws the reason from one. `module` has
//! the rules of CUDA and HIP.

mod assess;
mod explain;
mod fit;
mod imports;
mod intel;
mod launch;
mod memo;
pub mod module;
mod plan;
mod runtime;
pub mod sycl;
mod usability;

pub use assess::{Loadable, assess};
pub use explain::{Question, targets_of};
pub use fit::Route;
pub use imports::{Imports, Setting};

pub use memo::{Execution, Memo, Plans};
pub use plan::{Candidate, Choice, Chosen, Plan};
pub use runtime::Runtime;
pub use usability::{Usability, fitting_members, rebuilt_by_default, usability};
