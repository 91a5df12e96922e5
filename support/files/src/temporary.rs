//! Temporary files and folders that do not outlive a kill.
//!
//! Each bears the name of the process that made it. Before a process first makes one in a folder,
//! it removes those there whose process is gone.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;
use std::{env, io, process};

use tempfile::TempDir;

const PREFIX: &str = ".fatlink-";
/// The file that marks a folder as kept for the user to look at.
const KEPT_MARK: &str = ".kept";
/// For what is kept, and for what a process that cannot be seen from here has made.
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);

/// Stands for this boot of this machine and this PID namespace, within which a process id holds.
static PID_SCOPE: LazyLock<Option<u64>> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    fs::read("/proc/sys/kernel/random/boot_id").ok()?.hash(&mut hasher);
    fs::read_link("/proc/self/ns/pid").ok()?.hash(&mut hasher);
    Some(hasher.finish())
});

/// A private folder that is removed when it is dropped or, after a kill, by a later run.
#[derive(Debug)]
pub struct ScratchFolder {
    folder: TempDir,
    is_kept: AtomicBool,
}

impl ScratchFolder {
    pub fn new() -> io::Result<Self> {
        Self::within(&temporary_folder())
    }

    pub fn within(parent: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix(&temporary_prefix(parent))
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        Ok(Self { folder, is_kept: AtomicBool::new(false) })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Leaves the folder in place for a day, so that the user can repeat a run that failed.
    pub fn keep(&self) {
        let _ = fs::write(self.path().join(KEPT_MARK), "");
        self.is_kept.store(true, Ordering::Relaxed);
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        self.folder.disable_cleanup(*self.is_kept.get_mut());
    }
}

/// `TMPDIR` or, as with the compiler, `/tmp` where that folder is gone.
pub fn temporary_folder() -> PathBuf {
    let named = env::temp_dir();
    if named.is_dir() { named } else { "/tmp".into() }
}

/// How this process must start a temporary name in `folder`. Removes what others abandoned there.
pub fn temporary_prefix(folder: &Path) -> String {
    temporary_prefix_for(process::id(), folder)
}

/// The same for a file that is to last as long as the process `pid`.
pub fn temporary_prefix_for(pid: u32, folder: &Path) -> String {
    static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let is_first = SWEPT.lock().unwrap_or_else(PoisonError::into_inner).insert(folder.to_owned());
    if is_first {
        sweep(if folder == "" { Path::new(".") } else { folder });
    }
    format!("{PREFIX}{:016x}-{pid}-", PID_SCOPE.unwrap_or(0))
}

fn sweep(folder: &Path) {
    let items = fs::read_dir(folder).into_iter().flatten().flatten();
    for path in items.filter(|item| is_abandoned(item) == Some(true)).map(|item| item.path()) {
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    }
}

/// `None` for what is not a temporary file or folder of this user's fatlink.
fn is_abandoned(item: &DirEntry) -> Option<bool> {
    let name = item.file_name();
    let name = name.to_str()?.strip_prefix(PREFIX)?;
    // SAFETY: geteuid takes no arguments and cannot fail.
    let facts = item.metadata().ok().filter(|facts| facts.uid() == unsafe { libc::geteuid() })?;
    let is_old = facts.modified().ok()?.elapsed().is_ok_and(|age| age > MAX_AGE);
    let [scope, pid, _] = name.split('-').collect::<Vec<_>>()[..] else { return None };
    if scope.len() != 16 {
        return None;
    }
    let (scope, pid) = (u64::from_str_radix(scope, 16).ok()?, pid.parse().ok()?);
    let is_visible = *PID_SCOPE == Some(scope);
    let is_kept = item.path().join(KEPT_MARK).exists();
    Some(if is_visible && !is_kept { has_ended(pid) } else { is_old })
}

fn has_ended(pid: libc::pid_t) -> bool {
    // SAFETY: signal 0 is never delivered; the call only says whether the process exists.
    let failed = unsafe { libc::kill(pid, 0) } != 0;
    failed && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_write_removes_what_dead_processes_left_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let mut child = process::Command::new("true").spawn().unwrap();
        child.wait().unwrap();
        let (here, dead, alive) = (PID_SCOPE.unwrap(), child.id(), process::id());
        let name = |scope: u64, pid, rest| format!("{PREFIX}{scope:016x}-{pid}-{rest}");
        // The path, its age in hours, and whether it stays.
        let cases = [
            (name(here, dead, "file"), 0, false),
            (name(here, dead, "folder/input.spv"), 0, false),
            (name(here, dead, "kept/.kept"), 2, true),
            (name(here, dead, "expired/.kept"), 25, false),
            (name(here, alive, "running"), 25, true),
            (name(!here, dead, "elsewhere"), 2, true),
            (name(!here, dead, "old"), 25, false),
            (".fatlink-config".to_owned(), 25, true),
            (".fatlink-my-own-notes".to_owned(), 25, true),
        ];
        let top = |path: &str| folder.path().join(path.split('/').next().unwrap());
        for (path, hours, _) in &cases {
            let file = folder.path().join(path);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
            let time = SystemTime::now() - Duration::from_secs(3600 * hours);
            fs::File::open(top(path)).unwrap().set_modified(time).unwrap();
        }
        crate::write(&folder.path().join("output"), b"whole").unwrap();
        for (path, _, stays) in cases {
            assert_eq!(top(&path).exists(), stays, "{path}");
        }
    }

    #[test]
    fn a_scratch_folder_goes_unless_it_is_kept() {
        let parent = tempfile::tempdir().unwrap();
        let folders = [(); 2].map(|()| ScratchFolder::within(parent.path()).unwrap());
        folders[1].keep();
        let paths = folders.map(|folder| folder.path().to_owned());
        assert_eq!(paths.map(|path| path.exists()), [false, true]);
    }
}
