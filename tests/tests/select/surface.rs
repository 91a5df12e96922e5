//! Pins the public Rust and C interfaces: what is here may be added to, and never changed.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::fmt::Debug;
use std::fs;
use std::hash::Hash;
use std::path::Path;

use fatlink_image_selector::*;
use fatlink_tests::{Run, Scratch};

use crate::support::{c_program, fixture, prefix};

type Query<T> = fn(&Selector, &str, &Device, Option<&Constants>) -> T;
type Batch = std::result::Result<Vec<Choice>, Vec<Error>>;

/// Only has to compile.
const _: () = {
    const fn handle<T: Clone + Debug + Send + Sync + 'static>() {}
    const fn plain<T: Copy + Debug + Eq + Hash, const N: usize>(_: [T; N]) {}
    const fn error<T: std::error::Error>() {}
    handle::<(Selector, Kernel, Device, Image, Choice, Constants, Program, Coverage, Error)>();
    error::<Error>();
    plain([Route::Exact, Route::Compatible, Route::Jit]);
    plain([Fallback::Allow, Fallback::Trace, Fallback::Warn, Fallback::Forbid]);
    plain([Backend::OpenCl, Backend::Cuda, Backend::LevelZero]);
    use ErrorKind::*;
    plain([Unsupported, NoImage, FallbackForbidden, Ambiguous, InvalidArgument, BadInput, Driver]);

    let _: fn(&'static Path) -> Result<Selector> = Selector::open;
    let _: fn(&'static str, &'static [u8]) -> Result<Selector> = Selector::from_bytes;
    let _: fn() -> Result<Selector> = Selector::process;
    let _: fn(&mut Selector, Fallback) = Selector::set_fallback;
    let _: fn(&mut Selector, fn(&str)) = Selector::set_reporter;
    let _: fn(&mut Selector, Option<&Path>) = Selector::set_cache_folder;
    let _: fn(&Selector, &'static str) -> Result<Selector> = Selector::library;
    let _: fn(&Selector, *const c_void) -> Result<Selector> = Selector::library_at;
    let _: fn(&Selector) -> Vec<Image> = Selector::images;
    let _: fn(&Selector, &str) -> Vec<Image> = Selector::images_of;
    let _: fn(&Selector) -> Vec<String> = Selector::kernels;
    let _: fn(&Selector) -> Constants = Selector::constants;
    let _: fn(&Selector, &Image, &Device, Option<&Constants>) -> bool =
        Selector::is_image_compatible;
    let _: Query<bool> = Selector::is_compatible;
    let _: Query<Result<Choice>> = Selector::select;
    let _: Query<Result<Program>> = Selector::load;
    let _: fn(&Selector, &'static [Image], &Device, Option<&Constants>) -> Result<Choice> =
        Selector::best;
    let _: fn(&Selector, &[&str], &[Device], Option<&Constants>) -> Batch = Selector::select_all;

    let _: fn(&Selector, &str) -> Result<Kernel> = Selector::kernel;
    let _: fn(&Kernel, &Device, Option<&Constants>) -> bool = Kernel::is_compatible;
    let _: fn(&Kernel, &Device, Option<&Constants>) -> Result<Choice> = Kernel::select;

    let _: fn(&str) -> Result<Device> = Device::named;
    let _: fn() -> Result<Vec<Device>> = Device::probe;
    let _: [fn(&Device) -> &str; 2] = [Device::name, Device::target];
    let _: fn(&Device) -> Option<Backend> = Device::backend;
    let _: fn(&Device) -> Option<*mut c_void> = Device::handle;
    let _: fn(&Device) -> Result<*mut c_void> = Device::context;
    let _: unsafe fn(&Device, *mut c_void) -> Result<Device> = Device::with_context;

    let _: fn(&Device, Backend) -> Result<Device> = Device::with_backend;

    let _: fn(&'static Path, Option<&Device>) -> Result<Coverage> = Coverage::of_file;
    let _: fn(Option<&Device>) -> Result<Coverage> = Coverage::of_process;
    let _: [fn(&Coverage) -> usize; 5] = [
        Coverage::kernels,
        Coverage::native,
        Coverage::jit,
        Coverage::unsupported,
        Coverage::no_image,
    ];
    let _: fn(&Coverage) -> u64 = Coverage::jit_bytes;
    let _: fn(&Coverage) -> &str = Coverage::device;
    let _: fn(&Coverage) -> String = Coverage::to_string;

    let _: fn(&Image) -> &str = Image::target;
    let _: fn(&Image) -> Vec<&str> = |image| image.kernels().collect();
    let _: fn(&Image) -> bool = Image::is_placeholder;
    let _: fn(&Image) -> &Path = Image::library;

    let _: fn(&Choice) -> &Image = Choice::image;
    let _: fn(&Choice) -> Route = Choice::route;
    let _: fn(&Choice) -> &str = Choice::target;
    let _: fn(&Choice) -> Option<&str> = Choice::doubt;

    let _: fn(&Constants) -> usize = Constants::len;
    let _: fn(&Constants) -> bool = Constants::is_empty;
    let _: fn(&Constants, &str) -> Result<usize> = Constants::find;
    let _: fn(&Constants, usize) -> Result<&str> = Constants::name;
    let _: fn(&Constants, usize) -> Result<usize> = Constants::size;
    let _: fn(&Constants, usize) -> Result<&[u8]> = Constants::get;
    let _: fn(&mut Constants, usize, &[u8]) -> Result<()> = Constants::set;

    let _: fn(&Program) -> *mut c_void = Program::handle;
    let _: fn(&Program) -> &Choice = Program::choice;
    let _: fn(&Program) -> bool = Program::was_cached;
    let _: fn(&Program, &str, usize) -> bool = Program::is_argument_removed;
    let _: fn(&Program) -> Option<&[u8]> = Program::constants_buffer;

    let _: fn(&Error) -> ErrorKind = Error::kind;
    let _: [fn(&Error) -> Option<&str>; 2] = [Error::kernel, Error::device];
    let _: fn(&Error) -> Vec<&str> = |error| error.unmet_requirements().collect();
};

fn exports(scratch: &Scratch, library: &str) -> BTreeSet<String> {
    let mut nm = scratch.command("nm");
    nm.words("--dynamic --defined-only --format=just-symbols")
        .arg(prefix().join("lib").join(library));
    nm.succeeds().stdout.lines().map(str::to_owned).collect()
}

#[test]
fn the_c_libraries_export_what_was_released_and_nothing_else() {
    let (scratch, released) = (Scratch::default(), fixture("released.c"));
    c_program(&scratch, "as_c", &[&released], "-std=c11 -pedantic");
    let mut cxx = scratch.command("g++");
    cxx.words("-Wall -Wextra -Werror -fsyntax-only -x c++")
        .arg(prefix().join("include/fatlink.h"))
        .succeeds();

    let hooks = BTreeSet::from(["__sycl_register_lib", "__sycl_unregister_lib"].map(str::to_owned));
    let text = fs::read_to_string(released).unwrap();
    let pinned = text.lines().filter_map(|line| line.strip_prefix("PIN(")?.split(',').next());
    let pinned = pinned.map(|name| format!("fatlink_{name}")).chain(hooks.clone()).collect();
    assert_eq!(exports(&scratch, "libfatlink.so"), pinned);
    assert_eq!(exports(&scratch, "libfatlink_interposer.so"), hooks);
}
