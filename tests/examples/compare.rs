//! Compares `fatlink post-link` with the stock tool on any device bitcode.
//!
//!     cargo run -p fatlink-tests --example compare -- FILE.bc [POST-LINK FLAGS]
//!
//! With no flags it takes the driver's for a SPIR-V build, in each split mode. Exits with 1 if
//! anything differs. `FATLINK_TEST_DPCPP=2025.1.0` picks another installed release.

use std::process::ExitCode;
use std::{env, fs};

use fatlink_tests::post_link::{PostLink, Split};
use fatlink_tests::{Dpcpp, Scratch};

fn main() -> ExitCode {
    let mut arguments = env::args().skip(1);
    let Some(input) = arguments.next().and_then(|file| fs::canonicalize(file).ok()) else {
        eprintln!("usage: compare FILE.bc [POST-LINK FLAGS]; the file must exist");
        return ExitCode::from(2);
    };
    let dpcpp = env::var("FATLINK_TEST_DPCPP").map_or(Dpcpp::default(), |it| Dpcpp(it.leak()));
    let flags: Vec<_> = arguments.collect();
    let calls = match flags.is_empty() {
        true => {
            Split::ALL.map(|split| PostLink { dpcpp, ..PostLink::jit(&input) }.split(split)).into()
        }
        false => vec![PostLink::with_arguments(dpcpp, input, flags)],
    };

    let mut status = ExitCode::SUCCESS;
    for call in calls {
        let scratch = Scratch::with(dpcpp);
        let ours = call.ours(&scratch);
        let differences = call.differences(&ours);
        let split = call.flags.iter().rfind(|flag| flag.starts_with("-split="));
        let (split, images) = (split.map_or("no split", String::as_str), ours.len());
        println!("{split}: {images} images, {} differences", differences.len());
        for difference in differences {
            println!("{difference}");
            status = ExitCode::FAILURE;
        }
    }
    status
}
