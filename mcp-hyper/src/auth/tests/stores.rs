use std::time::Duration;

use tokio::time::timeout;

use crate::auth::{CredentialStore, FileStore, MemoryStore};

async fn behaves_as_a_store(one: impl CredentialStore, other: impl CredentialStore) {
    assert_eq!(one.load("key").await.unwrap(), None);
    let lock = one.lock("key").await.unwrap();
    assert!(other.swap("key", None, "first".into()).await.unwrap());
    assert!(!one.swap("key", None, "blind".into()).await.unwrap());
    assert!(one.swap("key", Some("first".into()), "second".into()).await.unwrap());
    assert!(!other.swap("key", Some("first".into()), "stale".into()).await.unwrap());
    assert_eq!(other.load("key").await.unwrap().unwrap().expose(), "second");
    assert_eq!(other.load("../key").await.unwrap(), None);

    other.lock("another key").await.unwrap();
    assert!(timeout(Duration::from_millis(100), other.lock("key")).await.is_err());
    drop(lock);
    other.lock("key").await.unwrap();
}

#[tokio::test]
async fn clones_of_a_memory_store_share_records_and_locks() {
    let store = MemoryStore::new();
    behaves_as_a_store(store.clone(), store).await;
}

#[tokio::test]
async fn file_stores_in_one_directory_share_records_and_locks() {
    let directory = tempfile::tempdir().unwrap();
    let store = || FileStore::new(directory.path());
    behaves_as_a_store(store(), store()).await;
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_a_file_store() {
    use std::os::unix::fs::MetadataExt;

    let parent = tempfile::tempdir().unwrap();
    let directory = parent.path().join("new/credentials");
    FileStore::new(&directory).swap("key", None, "record".into()).await.unwrap();
    assert_eq!(directory.metadata().unwrap().mode() & 0o777, 0o700);
    let files = directory.read_dir().unwrap();
    let modes: Vec<_> = files.map(|it| it.unwrap().metadata().unwrap().mode() & 0o777).collect();
    assert_eq!(modes, [0o600; 2], "the record and its lock, and no temporary file");
}

#[tokio::test]
async fn a_file_stores_error_names_the_path() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = FileStore::new(file.path()).lock("key").await.unwrap_err();
    assert!(error.to_string().contains(file.path().to_str().unwrap()), "{error}");
}

/// Other releases may share the directory, so the locks must keep their names too.
#[tokio::test]
async fn a_file_store_keeps_the_names_of_its_files() {
    let directory = tempfile::tempdir().unwrap();
    let store = FileStore::new(directory.path());
    store.lock("key").await.unwrap();
    store.swap("key", None, "record".into()).await.unwrap();
    let path = directory.path().join("2c70e12b7a0646f92279f427c7b38e73");
    assert_eq!(std::fs::read_to_string(path.with_extension("json")).unwrap(), "record");
    assert!(["write.lock", "refresh.lock"].iter().all(|it| path.with_extension(it).exists()));
}
