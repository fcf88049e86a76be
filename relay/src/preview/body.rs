//! The body of an app's response on its way to the browser.

use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::sync::oneshot;

/// Streams the body, and can be cut off through its [`Progress`].
pub struct AppBody {
    body: Incoming,
    cut: oneshot::Receiver<()>,
}

/// Follows an [`AppBody`] from another task.
pub struct Progress(oneshot::Sender<()>);

impl AppBody {
    pub(super) fn new(body: Incoming) -> (Self, Progress) {
        let (progress, cut) = oneshot::channel();
        (Self { body, cut }, Progress(progress))
    }
}

impl Progress {
    /// Returns when the browser has taken all of the body, or has gone.
    pub async fn ended(&mut self) {
        self.0.closed().await;
    }

    /// Makes the body fail, so that the browser cannot take what it has for the whole.
    pub fn cut_off(self) {
        let _ = self.0.send(());
    }
}

impl Body for AppBody {
    type Data = Bytes;
    type Error = Box<dyn Error + Send + Sync>;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if self.cut.try_recv().is_ok() {
            return Poll::Ready(Some(Err("the preview's link has ended".into())));
        }
        Poll::Ready(frame.map(|frame| frame.map_err(Into::into)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
