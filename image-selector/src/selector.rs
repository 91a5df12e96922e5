//! The entry point: a source of images, the settings, and the queries.

use std::ffi::c_void;
use std::fmt;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Weak};

use fatlink_store::{Area, DEFAULT_SIZE_LIMIT, Store};

use crate::device::shared_table;
use crate::explain::{Question, targets_of};
use crate::fallback::{self, Reporter};
use crate::library::{self, Bytes, GroupId, Library};
use crate::plan::{Candidate, Plan, Setting};
use crate::source::{Snapshot, Source};
use crate::{Choice, Constants, Device, Error, ErrorKind, Fallback, Image, Program, Result};

/// A source of images, with the settings for choosing among them.
///
/// Kernels go by their mangled names, such as `_ZTS5Saxpy`. Where a query takes constants, `None`
/// stands for the defaults. Cloning is cheap, and clones share what they have worked out.
#[derive(Clone)]
pub struct Selector(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    source: Arc<Source>,
    /// The one library whose kernels are seen.
    scope: Option<Weak<Library>>,
    fallback: Fallback,
    reporter: Option<Reporter>,
    cache: Option<Store>,
}

/// Why a kernel's name leads to no plan.
enum NotFound {
    Nowhere,
    Several,
}

impl Selector {
    /// The images of a program, library, object or archive. The file is never loaded or run.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = File::open(path).and_then(library::map);
        Self::read(path, bytes.map_err(|error| Error::unreadable(path, error))?)
    }

    /// The images of such a file in memory. `name` stands for its path.
    pub fn from_bytes(
        name: impl AsRef<Path>,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::read(name.as_ref(), Box::new(bytes))
    }

    /// The images of this program and its libraries, following `dlopen` and `dlclose`.
    pub fn process() -> Result<Self> {
        Ok(Self::new(Source::process(shared_table()?), Fallback::from_environment()?))
    }

    fn read(path: &Path, bytes: Bytes) -> Result<Self> {
        let library = Library::read(path, bytes, shared_table()?)?;
        Ok(Self::new(Source::of(vec![library]), Fallback::from_environment()?))
    }

    pub(crate) fn new(source: Source, fallback: Fallback) -> Self {
        let cache = Store::from_environment(Area::Jit);
        Self(Arc::new(Inner {
            source: Arc::new(source),
            scope: None,
            fallback,
            reporter: None,
            cache,
        }))
    }

    /// Overrides the variable `FATLINK_FALLBACK`.
    pub fn set_fallback(&mut self, fallback: Fallback) {
        Arc::make_mut(&mut self.0).fallback = fallback;
    }

    /// Sends each line of tracing or warning to `reporter` in place of standard error.
    pub fn set_reporter(&mut self, reporter: impl Fn(&str) + Send + Sync + 'static) {
        Arc::make_mut(&mut self.0).reporter = Some(Arc::new(reporter));
    }

    /// Overrides the variable `FATLINK_CACHE_DIR`. `None` turns the JIT cache off.
    pub fn set_cache_folder(&mut self, folder: Option<&Path>) {
        let limit = fatlink_store::size_limit().unwrap_or(DEFAULT_SIZE_LIMIT);
        let store = |folder: &Path| Store::new(folder.join(Area::Jit.subfolder()), limit);
        Arc::make_mut(&mut self.0).cache = folder.map(store);
    }

    /// A selector for the kernels of one library, given by path or by file name. Imports still
    /// come from all libraries. Once that library is closed, it sees no kernel.
    pub fn library(&self, name: impl AsRef<Path>) -> Result<Self> {
        let name = name.as_ref();
        let is_bare = name.file_name() == Some(name.as_os_str());
        let resolved = name.canonicalize().ok().filter(|_| !is_bare);
        self.0.source.with(|snapshot| {
            let is_named = |library: &&Arc<Library>| {
                let is_alias = |alias: &Path| alias == name || is_bare && alias.ends_with(name);
                is_alias(&library.path)
                    || resolved.as_ref() == Some(&library.path)
                    || snapshot.loader_name(library).is_some_and(is_alias)
            };
            let name = name.display();
            match snapshot.libraries.iter().filter(is_named).collect::<Vec<_>>()[..] {
                [library] => Ok(self.narrowed(library)),
                [] => Err(Error::invalid(format!("No library named {name} has device images"))),
                _ => Err(Error::new(
                    ErrorKind::Ambiguous,
                    format!("Several libraries are named {name}"),
                )),
            }
        })
    }

    /// As [`Self::library`], for the loaded library that holds a function or variable.
    pub fn library_at(&self, address: *const c_void) -> Result<Self> {
        self.0.source.with(|snapshot| {
            let missing =
                || Error::invalid(format!("No library with device images lies at {address:?}"));
            Ok(self.narrowed(snapshot.library_at(address.addr()).ok_or_else(missing)?))
        })
    }

    fn narrowed(&self, library: &Arc<Library>) -> Self {
        Self(Arc::new(Inner { scope: Some(Arc::downgrade(library)), ..Inner::clone(&self.0) }))
    }

    /// Every image.
    pub fn images(&self) -> Vec<Image> {
        self.0
            .source
            .with(|snapshot| self.in_scope(snapshot).flat_map(|it| it.1.images()).collect())
    }

    /// The images that hold a kernel, from every library that has one of that name.
    pub fn images_of(&self, kernel: &str) -> Vec<Image> {
        self.0.source.with(|snapshot| {
            let holders = self.holders(snapshot, kernel);
            holders.flat_map(|(index, group)| snapshot.libraries[index].images_in(group)).collect()
        })
    }

    /// The name of every kernel, sorted.
    pub fn kernels(&self) -> Vec<String> {
        self.0.source.with(|snapshot| {
            let kernels = self.in_scope(snapshot).flat_map(|(_, library)| library.kernels());
            let mut names: Vec<_> = kernels.map(|(name, _)| name.to_owned()).collect();
            names.sort_unstable();
            names.dedup();
            names
        })
    }

    /// Every specialization constant, at its default.
    pub fn constants(&self) -> Constants {
        self.0.source.with(|snapshot| Constants::of(self.in_scope(snapshot).map(|it| it.1)))
    }

    /// Whether [`Self::select`] would succeed. Once warm, it allocates nothing for either answer.
    pub fn is_compatible(
        &self,
        kernel: &str,
        device: &Device,
        constants: Option<&Constants>,
    ) -> bool {
        self.0.source.with(|snapshot| {
            let plan = self.find(snapshot, kernel, device).ok();
            let best = plan.and_then(|plan| plan.best(snapshot.setting(device), constants));
            best.is_some_and(|(candidate, _)| !self.forbids(candidate))
        })
    }

    /// The best image of a kernel. Once warm, it allocates nothing unless it fails.
    pub fn select(
        &self,
        kernel: &str,
        device: &Device,
        constants: Option<&Constants>,
    ) -> Result<Choice> {
        let question = Question::new(Some(kernel), device, constants);
        self.with_plan(question, |plan, setting| {
            Ok(self.choose(plan, setting, question)?.1.clone())
        })
    }

    /// The best of the given images. With one image, this asks whether it is compatible.
    pub fn best<'a>(
        &self,
        images: impl IntoIterator<Item = &'a Image>,
        device: &Device,
        constants: Option<&Constants>,
    ) -> Result<Choice> {
        let plan = Plan::new(images.into_iter().cloned(), device.description());
        let question = Question::new(None, device, constants);
        self.0
            .source
            .with(|snapshot| Ok(self.choose(&plan, snapshot.setting(device), question)?.1.clone()))
    }

    /// Resolves every kernel for every device, as a task graph needs before it submits anything.
    /// Kernel `k` on device `d` is choice `k * devices.len() + d`. If any fails, the result holds
    /// every failure.
    pub fn select_all(
        &self,
        kernels: &[&str],
        devices: &[Device],
        constants: Option<&Constants>,
    ) -> std::result::Result<Vec<Choice>, Vec<Error>> {
        let answers = self.select_each(kernels, devices, constants);
        let errors: Vec<_> = answers.iter().filter_map(|it| it.as_ref().err()).cloned().collect();
        if errors.is_empty() { Ok(answers.into_iter().flatten().collect()) } else { Err(errors) }
    }

    pub(crate) fn select_each(
        &self,
        kernels: &[&str],
        devices: &[Device],
        constants: Option<&Constants>,
    ) -> Vec<Result<Choice>> {
        let pairs = kernels.iter().flat_map(|kernel| devices.iter().map(move |it| (kernel, it)));
        pairs.map(|(kernel, device)| self.select(kernel, device, constants)).collect()
    }

    /// Loads the best image of a kernel that the driver accepts, with its imports. While a program
    /// lives, the other kernels of its image get the same one.
    pub fn load(
        &self,
        kernel: &str,
        device: &Device,
        constants: Option<&Constants>,
    ) -> Result<Program> {
        let context = device.shared_context()?;
        let question = Question::new(Some(kernel), device, constants);
        self.with_plan(question, |plan, setting| {
            let mut failures = Vec::new();
            loop {
                let (candidate, choice) =
                    self.choose(plan, setting, Question { failures: &failures, ..question })?;
                match Program::load(choice, device, context, constants, self.0.cache.as_ref())? {
                    Ok(program) => return Ok(program),
                    Err(error) if error.blames_image => drop(candidate.refused.set(error.message)),
                    Err(error) => failures.push((candidate, error.message)),
                }
            }
        })
    }

    pub(crate) fn with_plan<T>(
        &self,
        question: Question,
        work: impl FnOnce(&Plan, Setting) -> Result<T>,
    ) -> Result<T> {
        let kernel = question.kernel.unwrap_or_default();
        self.0.source.with(|snapshot| match self.find(snapshot, kernel, question.device) {
            Ok(plan) => work(plan, snapshot.setting(question.device)),
            Err(NotFound::Nowhere) => {
                let own = self.0.scope.as_ref().map(|_| targets_of(&self.images()));
                let notes = snapshot.notes.iter().map(|note| format!("; {note}"));
                let notes =
                    "; no image has a kernel of this name".to_owned() + &notes.collect::<String>();
                Err(question.no_image(own.as_deref().unwrap_or_else(|| snapshot.targets()), &notes))
            }
            Err(NotFound::Several) => {
                let path =
                    |(index, _): (usize, _)| snapshot.libraries[index].path.to_string_lossy();
                let paths = self.holders(snapshot, kernel).map(path).collect::<Vec<_>>();
                let predicate =
                    format!("is in several libraries; select one of {}", paths.join(", "));
                Err(question.error(ErrorKind::Ambiguous, &predicate))
            }
        })
    }

    pub(crate) fn choose<'p>(
        &self,
        plan: &'p Plan,
        setting: Setting,
        question: Question,
    ) -> Result<(&'p Candidate, &'p Choice)> {
        let has_failed =
            |it: &Candidate| question.failures.iter().any(|(failed, _)| std::ptr::eq(*failed, it));
        let admits = |it: &Candidate| it.condition.holds(question.constants) && !has_failed(it);
        let (candidate, choice) =
            plan.best_where(setting, admits).ok_or_else(|| question.refusal(plan))?;
        if self.forbids(candidate) {
            return Err(question.forbidden(plan, choice));
        }
        if let Some(level) = self.0.fallback.level(choice.route())
            && candidate.is_news()
        {
            fallback::report(self.0.reporter.as_ref(), level, &question.report(plan, choice));
        }
        Ok((candidate, choice))
    }

    fn forbids(&self, candidate: &Candidate) -> bool {
        candidate.is_portable && self.0.fallback == Fallback::Forbid
    }

    fn in_scope<'s>(
        &self,
        snapshot: &'s Snapshot,
    ) -> impl Iterator<Item = (usize, &'s Arc<Library>)> {
        snapshot.libraries.iter().enumerate().filter(|(_, library)| {
            self.0.scope.as_ref().is_none_or(|scope| scope.as_ptr() == Arc::as_ptr(library))
        })
    }

    fn holders(&self, snapshot: &Snapshot, kernel: &str) -> impl Iterator<Item = (usize, GroupId)> {
        self.in_scope(snapshot)
            .filter_map(|(index, library)| Some((index, library.group_of(kernel)?)))
    }

    fn find<'s>(
        &self,
        snapshot: &'s Snapshot,
        kernel: &str,
        device: &Device,
    ) -> std::result::Result<&'s Plan, NotFound> {
        let mut holders = self.holders(snapshot, kernel);
        match (holders.next(), holders.next()) {
            (Some((library, group)), None) => Ok(snapshot.plan(library, group, device)),
            (Some(_), Some(_)) => Err(NotFound::Several),
            (None, _) => Err(NotFound::Nowhere),
        }
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Selector").field("fallback", &self.0.fallback).finish_non_exhaustive()
    }
}
