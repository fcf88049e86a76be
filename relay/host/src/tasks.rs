//! Starts tasks on tokio's runtime, behind a box.
//!
//! tokio compiles its whole task machinery anew for each type that is spawned. Spawning only boxes leaves one copy,
//! which shortens the first build.

use std::any::Any;
use std::pin::Pin;

use tokio::task::{JoinError, JoinHandle};

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;
type Work = Box<dyn FnOnce() -> Box<dyn Any + Send> + Send>;

/// The one type of task that is spawned, for those who spawn it by other means than [`spawn`].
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
