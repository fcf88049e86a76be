//! Starts tasks on tokio's runtime, behind a box.
//!
//! tokio compiles its whole task machinery anew for each type that is spawned. Boxed tasks all have one type, so
//! it is compiled once, which shortens the first build.

use std::any::Any;
use std::pin::Pin;

use tokio::task::{JoinError, JoinHandle};

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;
type Work = Box<dyn FnOnce() -> Box<dyn Any + Send> + Send>;

/// Boxes a future as [`spawn`] does, for callers that spawn through a runtime handle or a task tracker.
pub fn boxed(future: impl Future<Output = ()> + Send + 'static) -> Task {
    Box::pin(future)
}

/// As [`tokio::spawn`], for a task without a result.
pub fn spawn(future: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    tokio::spawn(boxed(future))
}

/// As [`tokio::task::spawn_blocking`], except that `work` starts only when this is awaited.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
    let work: Work = Box::new(move || Box::new(work()));
    let result = tokio::task::spawn_blocking(work).await?;
    Ok(*result.downcast().expect("the box holds what `work` returned"))
}
