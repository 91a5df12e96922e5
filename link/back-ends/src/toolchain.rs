//! Finding the back ends.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};

use crate::{Kind, Tool, stock};

/// Gives one [`Tool`] for each name, so that each is looked for and identified once.
#[derive(Default)]
pub struct Toolchain {
    cuda: Option<PathBuf>,
    found: Mutex<HashMap<PathBuf, Tool>>,
}

impl Toolchain {
    /// `cuda` is the toolkit's folder, if the user named one.
    pub fn new(cuda: Option<PathBuf>) -> Result<Self> {
        let cuda = cuda.map(|named| {
            named.canonicalize().with_context(|| format!("cannot read {}", named.display()))
        });
        Ok(Self { cuda: cuda.transpose()?, ..Self::default() })
    }

    pub fn tool(&self, kind: Kind) -> Result<Tool> {
        self.named(kind.name())
    }

    /// `name` is a path if it holds a slash.
    pub fn named(&self, name: impl AsRef<Path>) -> Result<Tool> {
        let name = name.as_ref();
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tool) = found.get(name) {
            return Ok(tool.clone());
        }
        let text = name.to_string_lossy();
        let path = if text.contains('/') {
            ensure!(name.is_file(), "cannot find the back end {text}");
            std::path::absolute(name)?
        } else if Kind::of(name).is_from_cuda() {
            self.in_cuda_toolkit(&text)?
        } else {
            stock::find(&text)?
        };
        Ok(found.entry(name.to_owned()).or_insert(Tool::new(path)).clone())
    }

    fn in_cuda_toolkit(&self, name: &str) -> Result<PathBuf> {
        let under = |root: PathBuf| {
            std::path::absolute(root.join("bin").join(name)).ok().filter(|path| path.is_file())
        };
        if let Some(root) = &self.cuda {
            return under(root.clone())
                .with_context(|| format!("{} has no bin/{name}", root.display()));
        }
        let named =
            ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        stock::find(name)
            .or_else(|error| named.chain(["/usr/local/cuda".into()]).find_map(under).ok_or(error))
    }
}
