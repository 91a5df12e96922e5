//! Which runtime a compiler builds programs for.

use std::fs;
use std::path::Path;

use fatlink_back_ends::stock;
use fatlink_image_format::{Release, Releases};

use crate::{Level, Observer};

/// For messages: why nothing can be wrapped for a program.
pub const UNKNOWN: &str = "the images are for a release of DPC++ that this fatlink does not know";

/// For where nothing tells the release. A runtime crashes on the records of another before `main`, so
/// that guess is never silent.
pub fn say_guess(observer: &dyn Observer) {
    let (release, newest) = (Release::DEFAULT, Release::NEWEST);
    let note = format!(
        "no input tells its DPC++ release, so the object is for {release}; the SYCL runtime of \
         {newest} needs --dpcpp-release={newest}"
    );
    observer.say(Level::Note, &note);
}

/// By the headers of the installation whose `bin` or `bin/compiler` is `tools`. Unlike a version
/// number, they also tell which runtime an open-source build has.
fn of_installation(tools: &Path) -> Releases {
    let major = |root: &Path| {
        let header = fs::read_to_string(root.join("include/sycl/version.hpp")).ok()?;
        let (_, rest) = header.split_once("#define __LIBSYCL_MAJOR_VERSION")?;
        rest.split_whitespace().next()?.parse().ok()
    };
    tools.ancestors().skip(1).take(2).find_map(major).map_or(Releases::ALL, Releases::with_runtime)
}

/// For the program of one of a driver's jobs.
pub fn of_tool(program: &Path) -> Releases {
    let tool = stock::in_place_of(program).ok().and_then(|tool| tool.canonicalize().ok());
    tool.as_deref().and_then(Path::parent).map_or(Releases::ALL, of_installation)
}

/// All releases if no compiler started this process.
pub fn of_calling_compiler() -> Releases {
    stock::calling_compiler().map_or(Releases::ALL, |tools| of_installation(&tools))
}
