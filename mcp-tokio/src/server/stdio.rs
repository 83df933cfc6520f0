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

#[cfg(unix)]
mod unix {
    use std::fs::File;
    use std::io;
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::fs::FileTypeExt;

    use tokio::net::UnixStream;
    pub(super) use tokio::net::unix::pipe;

    pub(super) enum Kind {
        Pipe(OwnedFd),
        /// Node gives its children socket pairs.
        Socket(UnixStream),
        /// A file or a terminal.
        Other,
    }

    pub(super) fn classify(stream: impl AsFd) -> io::Result<Kind> {
        let file = File::from(stream.as_fd().try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        if kind.is_socket() {
            let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
            socket.set_nonblocking(true)?;
            return UnixStream::from_std(socket).map(Kind::Socket);
        }
        Ok(if kind.is_fifo() { Kind::Pipe(file.into()) } else { Kind::Other })
    }
}
