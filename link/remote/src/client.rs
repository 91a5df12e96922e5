//! The remote cache and executor, as the runner uses them.
//!
//! A result has two places on a server. Its cache entry is named by fatlink's key alone, so it is
//! found from any machine. The action that a worker runs also holds paths and the platform.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, PoisonError};

use fatlink_back_ends::{
    Action, ActionOutput, LinkMarks, Origin, Remote, RemoteError, Runner, children,
};
use fatlink_store::Key;
use futures_util::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::Settings;
use crate::protocol::{ActionBlobs, Blob, CachePolicy, Fault, Result, Server};
use crate::services::{Service, Services};
use crate::worker::{self, Dispatcher, WorkerReply};

/// In timeouts: how long the end of a link waits for its uploads.
const UPLOAD_PATIENCE: u32 = 6;

/// Dropping it waits, for a bounded time, until the results are uploaded.
pub struct Client {
    settings: Arc<Settings>,
    dispatcher: Dispatcher,
    /// Made on first use, so that a link with only local hits starts no thread.
    services: OnceLock<Result<Arc<Services>>>,
    state: Mutex<State>,
    warn: fn(&str),
    warned: Once,
}

#[derive(Default)]
struct State {
    uploads: Vec<JoinHandle<Result<()>>>,
    /// The tools that failed on a worker. That is the farm's fault only if they succeed here.
    failed_remotely: HashMap<Key, String>,
}

impl Client {
    /// `warn` is told of the first fault of a link, and of no later one.
    pub fn new(settings: Settings, warn: fn(&str)) -> Self {
        let settings = Arc::new(settings);
        let dispatcher = Dispatcher::new(&settings);
        Self {
            settings,
            dispatcher,
            services: OnceLock::new(),
            state: Mutex::default(),
            warn,
            warned: Once::new(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn services(&self) -> Result<&Arc<Services>> {
        self.services.get_or_init(|| Services::new(&self.settings)).as_ref().map_err(Clone::clone)
    }

    fn describe(&self, service: Service, fault: &Fault) -> String {
        let role = if service == Service::Execution { "executor" } else { "cache" };
        format!("the remote {role} {} {fault}", self.settings.address(service))
    }

    fn warn(&self, service: Service, fault: &Fault, consequence: &str) {
        self.warned.call_once(|| {
            if children::check().is_ok() && LinkMarks::of_calling_driver().set("warned") {
                (self.warn)(&format!("{}; {consequence}", self.describe(service, fault)));
            }
        });
    }

    /// Leaves the action to be run here, unless the user forbids that.
    fn fall_back<T>(&self, service: Service, fault: &Fault) -> Answer<T> {
        if matches!(fault, Fault::Interrupted) {
            return Err(RemoteError(fault.to_string()));
        }
        if service == Service::LookUp && self.settings.executor.is_some() {
            let has_own = self.settings.address(Service::Execution) != &self.settings.cache;
            // The executor gives the warning for a server that is both, if that is down.
            if has_own || !matches!(fault, Fault::Down(_)) {
                self.warn(service, fault, "building on the workers instead");
            }
        } else if self.settings.may_fall_back {
            self.warn(service, fault, "building here instead");
        } else {
            let cause = self.describe(service, fault);
            return Err(RemoteError(format!("{cause}, and FATLINK_REMOTE_FALLBACK is off")));
        }
        Ok(None)
    }

    fn fetch(&self, key: &Key) -> Result<Option<ActionOutput>> {
        let (services, entry) = (self.services()?, ActionBlobs::for_cache_entry(key.to_string()));
        let found = services.call(Service::LookUp, async |server| server.look_up(&entry).await);
        services.runtime().block_on(found)?.map(|blob| worker::decode(key, &blob)).transpose()
    }

    fn run(
        &self,
        runner: &Runner,
        action: &Action,
        key: &Key,
    ) -> Result<Option<(ActionOutput, Origin)>> {
        let blobs = self.dispatcher.action(runner, action, key)?;
        match self.dispatcher.run(self.services()?, &blobs, CachePolicy::Use)? {
            WorkerReply::Done(blob, origin) => Ok(Some((worker::decode(key, &blob)?, origin))),
            WorkerReply::NotReusable => Ok(None),
            WorkerReply::ToolFailed => {
                self.state().failed_remotely.insert(*key, action.command.tool.name());
                Ok(None)
            }
        }
    }

    fn warn_of_upload(&self, fault: &Fault) {
        self.warn(Service::Upload, fault, "some results are not shared");
    }
}

type Answer<T> = std::result::Result<Option<T>, RemoteError>;

impl Remote for Client {
    fn in_flight(&self) -> usize {
        self.settings.jobs
    }

    fn look_up(&self, key: &Key) -> Answer<ActionOutput> {
        self.fetch(key).or_else(|fault| self.fall_back(Service::LookUp, &fault))
    }

    fn execute(
        &self,
        runner: &Runner,
        action: &Action,
        key: &Key,
    ) -> Answer<(ActionOutput, Origin)> {
        if self.settings.executor.is_none() {
            return Ok(None);
        }
        self.run(runner, action, key).or_else(|fault| self.fall_back(Service::Execution, &fault))
    }

    fn store(&self, key: &Key, output: &ActionOutput) {
        let failed_tool = self.state().failed_remotely.remove(key);
        if let Some(tool) = failed_tool {
            let fault = Fault::Refused(format!("has a worker on which {tool} fails"));
            self.warn(Service::Execution, &fault, "it succeeded here");
        }
        if self.settings.is_read_only {
            return;
        }
        let Ok(services) = self.services() else {
            return;
        };
        let entry = ActionBlobs::for_cache_entry(key.to_string());
        let (output, shared) = (Blob::new(worker::encode(key, output)), Arc::clone(services));
        let upload = services.runtime().spawn(async move {
            let (entry, output) = (&entry, &output);
            let record = move |server: Arc<Server>| async move {
                // A server that says so is read-only on purpose, which is no fault.
                match server.accepts_results().await? {
                    true => server.record(entry, output.clone()).await,
                    false => Ok(()),
                }
            };
            shared.call(Service::Upload, record).await
        });
        self.state().uploads.push(upload);
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let uploads = std::mem::take(&mut self.state().uploads);
        if let Some(Ok(services)) = self.services.get() {
            let limit = self.settings.timeout * UPLOAD_PATIENCE;
            match services.runtime().block_on(async { timeout(limit, join_all(uploads)).await }) {
                Ok(ended) => {
                    let mut faults = ended.into_iter().flatten().filter_map(Result::err);
                    faults.next().inspect(|fault| self.warn_of_upload(fault));
                }
                Err(_) => {
                    let fault =
                        Fault::Unusable(format!("did not take the results within {limit:?}"));
                    services.give_up(Service::Upload, &fault);
                    self.warn_of_upload(&fault);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fatlink_store::KeyBuilder;

    use super::*;

    #[test]
    fn an_entry_of_the_first_format_keeps_its_place_and_its_meaning() {
        let place = ActionBlobs::for_cache_entry("0".repeat(64)).digest;
        assert_eq!(place.hash, "ef07cb78c34ea028628a8111fe035331580cd0c1bf21990085086ea23cbd7e6a");

        let key = KeyBuilder::new("any").finish();
        let payload = b"\x03\0\0\0\0\0\0\0out\x03\0\0\0\0\0\0\0errcode";
        let stored = Blob::new([key.to_string().as_bytes(), payload].concat());
        let output = worker::decode(&key, &stored).ok().unwrap();
        assert_eq!(&*output.file, b"code");
        assert_eq!(worker::encode(&key, &output), stored.bytes);
    }
}
