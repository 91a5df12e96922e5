//! Bytes with their digest, and the blobs that describe an action, in canonical form.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use super::api::{self, Digest};

/// The one file that each of our actions writes.
pub(crate) const OUTPUT: &str = "result";

#[derive(Clone)]
pub(crate) struct Blob {
    pub digest: Digest,
    pub bytes: Bytes,
}

impl Blob {
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { digest: digest_of(&bytes), bytes }
    }

    fn of(message: &impl Message) -> Self {
        Self::new(message.encode_to_vec())
    }
}

pub(super) fn digest_of(bytes: &[u8]) -> Digest {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes);
    let hash = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    Digest { hash, size_bytes: bytes.len() as i64 }
}

pub(crate) struct InputFile {
    pub contents: Blob,
    pub is_executable: bool,
}

/// An `Action` and every blob that it refers to.
pub(crate) struct ActionBlobs {
    pub digest: Digest,
    pub blobs: Vec<Blob>,
}

impl ActionBlobs {
    /// The maps give the order that the protocol demands; `platform` must be sorted too.
    pub fn new(
        arguments: Vec<String>,
        variables: BTreeMap<String, String>,
        files: BTreeMap<String, InputFile>,
        platform: &[(String, String)],
    ) -> Self {
        let properties = platform.iter().cloned();
        let properties = properties.map(|(name, value)| api::platform::Property { name, value });
        let platform =
            (!platform.is_empty()).then(|| api::Platform { properties: properties.collect() });
        let variable = |(name, value)| api::command::EnvironmentVariable { name, value };
        #[expect(deprecated, reason = "servers before 2.1 and 2.2 read only the older fields")]
        let command = Blob::of(&api::Command {
            arguments,
            environment_variables: variables.into_iter().map(variable).collect(),
            output_paths: vec![OUTPUT.to_owned()],
            output_files: vec![OUTPUT.to_owned()],
            platform: platform.clone(),
            ..Default::default()
        });
        let node = |(name, file): (&String, &InputFile)| api::FileNode {
            name: name.clone(),
            digest: Some(file.contents.digest.clone()),
            is_executable: file.is_executable,
            node_properties: None,
        };
        let root = Blob::of(&api::Directory {
            files: files.iter().map(node).collect(),
            ..Default::default()
        });
        let action = Blob::of(&api::Action {
            command_digest: Some(command.digest.clone()),
            input_root_digest: Some(root.digest.clone()),
            platform,
            ..Default::default()
        });
        let (digest, files) =
            (action.digest.clone(), files.into_values().map(|file| file.contents));
        Self { digest, blobs: [action, command, root].into_iter().chain(files).collect() }
    }

    /// An action that is never run: it gives `name` a place in the action cache.
    pub fn for_cache_entry(name: String) -> Self {
        Self::new(vec!["fatlink-cache-entry-1".to_owned(), name], [].into(), [].into(), &[])
    }
}
