//! Joins the inputs of a target, and the device libraries that they call, into one module.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use fatlink_post_link::SANITIZERS;

use super::inputs::{Input, mentions};
use super::toolchain::{Library, Toolchain};
use super::workshop::{Step, Workshop};
use crate::cache::{Argument, Slot};

pub struct Linker<'a> {
    pub toolchain: &'a Toolchain,
    pub workshop: &'a Workshop,
}

impl Linker<'_> {
    pub fn link<'i>(&self, inputs: &[&'i Input]) -> Result<Cow<'i, [u8]>> {
        let mut module = match inputs {
            [only] => Cow::from(&only.bitcode),
            _ => self
                .run(&inputs.iter().map(|it| &*it.bitcode).collect::<Vec<_>>(), Vec::new())?
                .into(),
        };
        if let Some(caller) = inputs.iter().find(|input| input.calls_libraries) {
            let sanitizer = SANITIZERS.into_iter().find(|(table, _)| mentions(&module, table));
            let sanitizer = sanitizer.map(|(_, library)| library);
            let libraries = self.toolchain.device_libraries(caller.family(), sanitizer)?;
            ensure!(
                !libraries.is_empty() || !caller.is_sycl(),
                "DPC++'s device libraries are not near {}; put icpx on PATH",
                self.toolchain.tool("llvm-link")?.path.display()
            );
            if !libraries.is_empty() {
                module = self.run(&[&module], libraries)?.into();
            }
        }
        Ok(module)
    }

    /// Turns textual IR into bitcode.
    pub fn assemble(&self, text: &[u8]) -> Result<Vec<u8>> {
        self.run(&[text], Vec::new())
    }

    fn run(&self, modules: &[&[u8]], libraries: Vec<Library>) -> Result<Vec<u8>> {
        // The triples of the modules may differ in their sub-architecture.
        let mut arguments = ["--suppress-warnings", "-o"].map(Argument::text).to_vec();
        arguments.push(Argument::file(Slot::Output));
        arguments.extend((!libraries.is_empty()).then(|| Argument::text("-only-needed")));
        arguments.extend((0..modules.len()).map(Slot::Input).map(Argument::file));
        let mut modules = modules.to_vec();
        for library in &libraries {
            arguments.push(match library {
                Library::File(path) => Argument::text(path),
                Library::Extracted(bitcode) => {
                    modules.push(bitcode);
                    Argument::file(Slot::Input(modules.len() - 1))
                }
            });
        }
        let names: Vec<_> = (1..=modules.len()).map(|number| format!("input-{number}")).collect();
        let step = Step::new(self.toolchain.tool("llvm-link")?, arguments, &names, "linked.bc");
        Ok(self.workshop.run(&step, &modules)?.product.output)
    }
}
