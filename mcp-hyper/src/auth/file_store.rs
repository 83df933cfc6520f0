use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcp_proto::auth::Secret;
use mcp_tokio::BoxError;
use ring::digest::{SHA256, digest};
use tempfile::NamedTempFile;

use super::{CredentialStore, StoreLock};

/// Waiting in the kernel could not be cancelled, and would keep the runtime from shutting down.
const LOCK_POLL: Duration = Duration::from_millis(20);

/// Keeps credentials in a directory that several processes may share, one file for each server.
///
/// Files are not encrypted. On Unix only their owner can read them; elsewhere they take the
/// directory's permissions. Each is replaced atomically, so a crash leaves the old or the new.
#[derive(Clone, Debug)]
pub struct FileStore {
    directory: PathBuf,
}

impl FileStore {
    /// A store in `directory`, which is made when it is first written to.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into() }
    }

    /// A digest, since a key holds a URL and may be anything.
    fn path(&self, key: &str, extension: &str) -> PathBuf {
        let digest = digest(&SHA256, key.as_bytes());
        let name: String = digest.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        self.directory.join(name).with_extension(extension)
    }

    async fn lock_file(&self, key: &str, extension: &str) -> io::Result<File> {
        let directory = self.directory.clone();
        let file = blocking(self.path(key, extension), move |path| open_lock(&directory, path));
        let file = file.await?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
}

impl CredentialStore for FileStore {
    async fn load(&self, key: &str) -> Result<Option<Secret>, BoxError> {
        Ok(blocking(self.path(key, "json"), read).await?)
    }

    async fn swap(
        &self,
        key: &str,
        expected: Option<Secret>,
        record: Secret,
    ) -> Result<bool, BoxError> {
        let lock = self.lock_file(key, "write.lock").await?;
        let directory = self.directory.clone();
        let write = move |path: &Path| {
            let _lock = lock;
            if read(path)? != expected {
                return Ok(false);
            }
            // A temporary file has mode 0600 from the start.
            let mut file = NamedTempFile::new_in(&directory)?;
            file.write_all(record.expose().as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            #[cfg(unix)]
            File::open(&directory)?.sync_all()?;
            Ok(true)
        };
        Ok(blocking(self.path(key, "json"), write).await?)
    }

    async fn lock(&self, key: &str) -> Result<StoreLock, BoxError> {
        Ok(StoreLock::new(self.lock_file(key, "refresh.lock").await?))
    }
}

/// Works on a file off the runtime's threads, and names it in any error.
async fn blocking<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(move || {
        work(&path).map_err(|e| io::Error::new(e.kind(), format!("{}: {e}", path.display())))
    })
    .await?
}

fn read(path: &Path) -> io::Result<Option<Secret>> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.into())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

fn open_lock(directory: &Path, path: &Path) -> io::Result<File> {
    let (mut builder, mut options) = (DirBuilder::new(), File::options());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        builder.mode(0o700);
        options.mode(0o600);
    }
    builder.recursive(true).create(directory)?;
    options.write(true).create(true).truncate(false).open(path)
}
