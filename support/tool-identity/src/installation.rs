//! The files that make up a tool, and the variables that they can read.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fatlink_store::KeyBuilder;

use crate::loader::{SearchPath, is_system_library};
use crate::script::{Script, is_executable};
use crate::survey::{Format, Survey};
use crate::variables::{self, OF_THE_LOADER};
use crate::{Folder, Text, Variable};

/// These run code from files that we cannot find, which may read any variable.
const INTERPRETERS: [&str; 7] = ["python", "perl", "ruby", "node", "java", "lua", "tclsh"];

/// Which of a program's libraries to follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Libraries {
    Linked,
    /// Also those whose names stand among its strings.
    AlsoLoaded,
    /// Of those, only the ones in its own folder, with what they are linked with.
    AlsoNeighbours,
}

#[derive(Clone, Default)]
pub struct Installation {
    /// Where surveys are kept, if not where the environment says.
    pub(crate) cache_folder: Option<PathBuf>,
    /// By real path.
    files: BTreeMap<PathBuf, File>,
    script_identifiers: BTreeSet<String>,
    prefixes: Vec<&'static str>,
    is_opaque: bool,
}

#[derive(Clone)]
struct File {
    /// As it was asked for, which for a link is not the end of its real path.
    name: String,
    digest: String,
    survey: Arc<Survey>,
}

impl Installation {
    /// Adds a program, a script or a library, with all that it starts or loads.
    pub fn add_program(&mut self, path: &Path, libraries: Libraries) {
        self.follow(path, libraries, &SearchPath::default());
    }

    /// Adds a file that is only read, if it exists.
    pub fn add_data(&mut self, path: &Path) {
        self.insert(path);
    }

    /// Any variable whose name starts so can be read.
    pub fn add_prefixes(&mut self, prefixes: &[&'static str]) {
        self.prefixes.extend(prefixes);
    }

    /// The name and the digest of each file, in an order that their places do not decide.
    pub fn files(&self) -> Vec<(&str, &str)> {
        let mut files: Vec<_> =
            self.files.values().map(|file| (&*file.name, &*file.digest)).collect();
        files.sort();
        files.dedup();
        files
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().map(PathBuf::as_path)
    }

    /// Whether the files do not show which variables they read, so that nearly all count.
    pub fn is_opaque(&self) -> bool {
        self.is_opaque
    }

    /// Describes an option or a value, and adds the programs and libraries that it names.
    pub fn text(&mut self, text: &OsStr, folder: Folder) -> Text {
        let text = Text::new(text, folder);
        for path in &text.paths {
            if is_executable(path) || path.to_string_lossy().contains(".so") {
                self.add_program(path, Libraries::AlsoLoaded);
            }
        }
        text
    }

    /// The variables of this process that the files can read, by name. One may name a program,
    /// which then counts as well, with its own variables.
    pub fn variables(&mut self, folder: Folder) -> Vec<Variable> {
        let mut others: Vec<_> = env::vars_os().collect();
        let mut read = Vec::new();
        loop {
            let more: Vec<_> =
                others.extract_if(.., |(name, _)| self.reads(&name.to_string_lossy())).collect();
            if more.is_empty() {
                read.sort_by(|one: &Variable, other| one.name.cmp(&other.name));
                return read;
            }
            for (name, value) in more {
                let is_guessed = !self.spells(&name.to_string_lossy());
                read.push(Variable { text: self.text(&value, folder), name, value, is_guessed });
            }
        }
    }

    fn reads(&self, name: &str) -> bool {
        let is_mentioned = || {
            self.is_opaque
                || self.prefixes.iter().any(|start| name.starts_with(start))
                || self.spells(name)
        };
        !variables::is_never_in_a_key(name)
            && (self.script_identifiers.contains(name)
                || !variables::is_of_the_session(name) && is_mentioned())
    }

    /// Whether the files hold the name, or what follows a prefix in it.
    fn spells(&self, name: &str) -> bool {
        let holds =
            |word: &str| self.files.values().any(|file| file.survey.mentions(word.as_bytes()));
        OF_THE_LOADER.contains(&name)
            || self.script_identifiers.contains(name)
            || holds(name)
            || self.prefixes.iter().filter_map(|start| name.strip_prefix(start)).any(holds)
    }

    /// The file's real path and survey, if it is new here.
    fn insert(&mut self, path: &Path) -> Option<(PathBuf, Arc<Survey>)> {
        let name = path.file_name()?.to_string_lossy().into_owned();
        let real = path.canonicalize().ok().filter(|real| !self.files.contains_key(real))?;
        let survey = || Survey::of(&real, self.cache_folder.as_deref());
        let survey = Arc::new((!is_system_library(&name)).then(survey)??);
        let file = File { name, digest: survey.digest.clone(), survey: survey.clone() };
        self.files.insert(real.clone(), file);
        Some((real, survey))
    }

    fn follow(&mut self, path: &Path, libraries: Libraries, search: &SearchPath) {
        let Some((real, survey)) = self.insert(path) else { return };
        if survey.format == Format::Data {
            return self.follow_script(&real, libraries, search.clone());
        }
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        self.is_opaque |= survey.format == Format::ElfWithoutCStrings
            || INTERPRETERS.iter().any(|start| name.starts_with(start));

        let search = search.within(&real, &survey);
        let (searched, beside, onward) = match libraries {
            Libraries::Linked => (&[][..], &[][..], libraries),
            Libraries::AlsoLoaded => (&survey.loaded[..], &survey.loaded[..], libraries),
            Libraries::AlsoNeighbours => (&[][..], &survey.loaded[..], Libraries::Linked),
        };
        let names = survey.linked.iter().chain(searched).filter(|name| !is_system_library(name));
        // A library may also load its neighbours by their full paths.
        let neighbours = beside.iter().map(|name| real.with_file_name(name));
        for library in names.flat_map(|name| search.find(name)).chain(neighbours) {
            self.follow(&library, onward, &search);
        }
    }

    fn follow_script(&mut self, path: &Path, libraries: Libraries, mut search: SearchPath) {
        let Some(script) = Script::read(path) else { return };
        self.script_identifiers.extend(script.identifiers);
        search.launched_with.splice(..0, script.folders.iter().cloned());
        script.programs.iter().for_each(|program| self.follow(program, libraries, &search));

        // The paths of the files that are known by their contents do not count.
        let holds_files = |folder: &&PathBuf| {
            let real = folder.canonicalize().ok();
            self.paths().any(|file| file.parent() == real.as_deref())
        };
        let known = script.programs.iter().chain(script.folders.iter().filter(holds_files));
        let text = known.fold(script.text, |text, path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            text.replace(&*path.to_string_lossy(), &format!("…/{name}"))
        });
        if let Some(file) = self.files.get_mut(path) {
            file.digest = KeyBuilder::new("script 1").add(text).finish().to_string();
        }
    }
}
