//! Cells and locks that a child process can use, whatever other threads were doing at `fork`.
//!
//! Only the forking thread lives on in the child, so a lock that another thread held would never
//! be released there. Cells therefore take no lock, and `fork` waits for the few short locks.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError, RwLock, RwLockWriteGuard};

use once_cell::race::OnceBox;

/// A value that is computed on first use. Threads that race each compute it, and all then use the
/// first result.
#[derive(Debug)]
pub struct Lazy<T>(OnceBox<T>);

impl<T> Lazy<T> {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    pub fn get(&self) -> Option<&T> {
        self.0.get()
    }

    #[inline]
    pub fn get_or_init(&self, compute: impl FnOnce() -> T) -> &T {
        self.0.get_or_init(|| Box::new(compute()))
    }
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self::new()
    }
}

pub fn defaults<T: Default>(count: usize) -> Box<[T]> {
    (0..count).map(|_| T::default()).collect()
}

/// Shared by threads that hold a short lock, and exclusive during `fork`.
static FORK_LOCK: RwLock<()> = RwLock::new(());
static HAS_HANDLERS: AtomicBool = AtomicBool::new(false);

thread_local! {
    static FORKING: RefCell<Option<RwLockWriteGuard<'static, ()>>> = const { RefCell::new(None) };
}

extern "C" fn before_fork() {
    let lock = || FORK_LOCK.write().unwrap_or_else(PoisonError::into_inner);
    let _ = FORKING.try_with(|held| _ = held.borrow_mut().get_or_insert_with(lock));
}

extern "C" fn after_fork() {
    let _ = FORKING.try_with(RefCell::take);
}

/// Holds off `fork` while `work` runs, which must be short and must not call this function.
pub fn without_fork<T>(work: impl FnOnce() -> T) -> T {
    if !HAS_HANDLERS.load(Ordering::Acquire) {
        // SAFETY: the handlers are plain functions. Threads that race register them twice, and a
        // second call of either does nothing.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork)) };
        HAS_HANDLERS.store(true, Ordering::Release);
    }
    let _shared = FORK_LOCK.read().unwrap_or_else(PoisonError::into_inner);
    work()
}

/// A mutex that is never held across `fork`.
#[derive(Default)]
pub struct Locked<T>(Mutex<T>);

impl<T> Locked<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// `work` is bound as in [`without_fork`].
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        without_fork(|| work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}
