//! What the cache keeps of fatlink's own work: the summary of each module, and the images of each
//! unit. Only the build of fatlink that wrote an entry asks for it, so the layout may change.

use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use fatlink_back_ends::{Blob, Runner};
use fatlink_image_format::Requirements;
use fatlink_post_link::{Error, ModuleSummary};
use fatlink_store::{Key, KeyBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::UnitImages;

pub fn key_builder(purpose: &str) -> KeyBuilder {
    static BUILD: LazyLock<String> = LazyLock::new(|| match std::fs::metadata("/proc/self/exe") {
        Ok(it) => format!("{} {} {} {}", it.ino(), it.len(), it.ctime(), it.ctime_nsec()),
        Err(_) => format!("{:?}", std::time::SystemTime::now()),
    });
    let mut key = KeyBuilder::new(purpose);
    key.add(&*BUILD);
    key
}

fn get<T: DeserializeOwned>(runner: &Runner, key: &Key) -> Option<T> {
    postcard::from_bytes(&runner.store()?.peek(key)?).ok()
}

fn put(runner: &Runner, key: &Key, value: &impl Serialize) {
    if let Some(store) = runner.store() {
        store.put(key, &postcard::to_stdvec(value).expect("plain data can be written"));
    }
}

/// `None` for bitcode that only the stock tools read.
pub fn summary(runner: &Runner, bitcode: &Blob) -> Result<Option<ModuleSummary>, Error> {
    let key = key_builder("summary").add(bitcode.digest().to_string()).finish();
    if let Some(summary) = get(runner, &key) {
        return Ok(summary);
    }
    let summary = match ModuleSummary::of(bitcode) {
        Err(Error::HandOver(_)) => None,
        summary => Some(summary?),
    };
    put(runner, &key, &summary);
    Ok(summary)
}

pub fn load(runner: &Runner, key: &Key) -> Option<UnitImages> {
    let mut unit: UnitImages = get(runner, key)?;
    unit.images
        .iter_mut()
        .for_each(|image| image.needs = Requirements::from_properties(&image.properties));
    Some(unit)
}

/// Needs are read back from the properties, so a unit whose properties tell less is not kept.
pub fn save(runner: &Runner, key: &Key, unit: &UnitImages) {
    if unit
        .images
        .iter()
        .all(|image| image.needs == Requirements::from_properties(&image.properties))
    {
        put(runner, key, unit);
    }
}

pub mod as_bytes {
    use fatlink_back_ends::Blob;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &Blob, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(bytes)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<Blob, D::Error> {
        Ok(<&[u8]>::deserialize(input)?.to_vec().into())
    }
}

pub mod as_text {
    use fatlink_image_format::PropertySets;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(sets: &PropertySets, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&sets.to_text())
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<PropertySets, D::Error> {
        PropertySets::parse(<&str>::deserialize(input)?).map_err(de::Error::custom)
    }
}
