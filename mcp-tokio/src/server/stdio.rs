//! Standard input and output. tokio's own go through its blocking pool, which costs two thread
//! switches for each read and write, so pipes and sockets are polled directly.

use std::io;
use std::pin::Pin;

use tokio::io::{AsyncRead, AsyncWrite};

pub(super) fn input() -> io::Result<Pin<Box<dyn AsyncRead + Send>>> {
    #[cfg(unix)]
    match unix::classify(io::stdin())? {
        unix::Kind::Pipe(fd) => return Ok(Box::pin(unix::pipe::Receiver::from_owned_fd(fd)?)),
        unix::Kind::Socket(socket) => return Ok(Box::pin(socket)),
        unix::Kind::Other => {}
    }
    Ok(Box::pin(tokio::io::stdin()))
}

pub(super) fn output() -> io::Result<Pin<Box<dyn AsyncWrite + Send>>> {
    #[cfg(unix)]
    match unix::classify(io::stdout())? {
        unix::Kind::Pipe(fd) => return Ok(Box::pin(unix::pipe::Sender::from_owned_fd(fd)?)),
        unix::Kind::Socket(socket) => return Ok(Box::pin(socket)),
        unix::Kind::Other => {}
    }
    Ok(Box::pin(tokio::io::stdout()))
}

/// Other processes may share the streams, and expect them to block once we are done.
#[cfg(unix)]
pub(super) struct BlockAgain;

#[cfg(unix)]
impl Drop for BlockAgain {
    fn drop(&mut self) {
        _ = (unix::block(io::stdin()), unix::block(io::stdout()));
    }
}

#[cfg(unix)]
mod unix {
    use std::fs::File;
    use std::io;
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::fs::{FileTypeExt, MetadataExt};

    use tokio::net::UnixStream;
    pub(super) use tokio::net::unix::pipe;

    pub(super) enum Kind {
        Pipe(OwnedFd),
        /// Node gives its children socket pairs.
        Socket(UnixStream),
        /// A file, a terminal, or the stream that standard error goes to, which must block.
        Other,
    }

    pub(super) fn classify(stream: impl AsFd) -> io::Result<Kind> {
        let file = duplicate(stream)?;
        let (ours, stderr) = (file.metadata()?, duplicate(io::stderr())?.metadata()?);
        let kind = ours.file_type();
        if (ours.dev(), ours.ino()) == (stderr.dev(), stderr.ino()) {
            return Ok(Kind::Other);
        }
        if kind.is_socket() {
            let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
            socket.set_nonblocking(true)?;
            return UnixStream::from_std(socket).map(Kind::Socket);
        }
        Ok(if kind.is_fifo() { Kind::Pipe(file.into()) } else { Kind::Other })
    }

    /// std has this call only on sockets, but it works on any descriptor.
    pub(super) fn block(stream: impl AsFd) -> io::Result<()> {
        std::os::unix::net::UnixStream::from(OwnedFd::from(duplicate(stream)?))
            .set_nonblocking(false)
    }

    fn duplicate(stream: impl AsFd) -> io::Result<File> {
        stream.as_fd().try_clone_to_owned().map(File::from)
    }
}
