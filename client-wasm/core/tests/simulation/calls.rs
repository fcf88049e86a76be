//! The calls that tests make, each as a [`Job`] in a [`World`].

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use pi_env_client::ops::exec::{self, Command};
use pi_env_client::ops::programs::{self, Launch};
use pi_env_client::ops::watch::{self, Scope};
use pi_env_client::ops::{Listener, Place, files, input, read, write};
use pi_env_client::path::text;
use pi_env_client::{Call, CallId, Outcome};
use pi_env_protocol::event::Event;

use crate::content::output;
use crate::world::World;

/// A call, and its result once it has one.
pub struct Job {
    pub id: CallId,
    pub result: Rc<RefCell<Option<Outcome<Vec<u8>>>>>,
    /// The bytes of output, or the watcher's reports, that it has delivered.
    pub received: Rc<Cell<u64>>,
}

impl Job {
    pub fn is_done(&self) -> bool {
        self.result.borrow().is_some()
    }
}

/// Counts a program's output, and checks that each byte is the right one.
struct Checker {
    program: &'static str,
    received: Rc<Cell<u64>>,
}

impl Listener for Checker {
    fn output(&self, bytes: &[u8], _: &Event) {
        let name = self.program.split(' ').next().unwrap();
        let offset = self.received.replace(self.received.get() + bytes.len() as u64);
        assert!(name == "cat" || bytes == output(name, offset, bytes.len()), "the output at {offset} is wrong");
    }
}

fn place(path: &str) -> Place {
    Place { cwd: text("/"), path: text(path) }
}

impl World {
    fn start<T>(&mut self, work: impl AsyncFnOnce(&Call, Rc<Cell<u64>>) -> Outcome<T> + 'static) -> Job {
        self.start_reading(async |call, received| work(call, received).await.map(|_| Vec::new()))
    }

    fn start_reading(&mut self, work: impl AsyncFnOnce(&Call, Rc<Cell<u64>>) -> Outcome<Vec<u8>> + 'static) -> Job {
        self.calls += 1;
        let job = Job { id: CallId(self.calls), result: Rc::default(), received: Rc::default() };
        let (result, received) = (job.result.clone(), job.received.clone());
        self.client.start(job.id, |call| async move { drop(result.replace(Some(work(&call, received).await))) });
        self.settle();
        job
    }

    pub fn stat(&mut self) -> Job {
        self.start(async |call, _| files::file_info(call, &place("/")).await)
    }

    pub fn read(&mut self, path: &str) -> Job {
        let (place, mut content) = (place(path), Vec::new());
        self.start_reading(async move |call, _| read::read_file(call, &place, &mut content).await.map(|()| content))
    }

    pub fn write(&mut self, path: &str, content: Vec<u8>) -> Job {
        let place = place(path);
        self.start(async move |call, _| write::write_file(call, &place, &content).await)
    }

    pub fn append(&mut self, path: &str, content: Vec<u8>) -> Job {
        let place = place(path);
        self.start(async move |call, _| write::append_file(call, &place, &content).await)
    }

    pub fn exec(&mut self, program: &'static str, has_window: bool) -> Job {
        let window = has_window.then_some([65_536.0, 2_000.0, 50.0, 1e9]);
        let command = Command { script: Some(program.into()), window, wants_output: true, ..Command::default() };
        self.start(async move |call, received| exec::exec(call, command, &Checker { program, received }).await)
    }

    pub fn process(&mut self, program: &'static str) -> Job {
        let launch = Launch { argv: Some(vec![program.into()]), ..Launch::default() };
        self.start(async move |call, received| programs::run(call, launch, &Checker { program, received }).await)
    }

    pub fn write_stdin(&mut self, process: &Job, content: Vec<u8>) -> Job {
        let opener = process.id;
        self.start(async move |call, _| input::write(call, opener, Some(&content)).await)
    }

    /// Watches a folder in which files change without end.
    pub fn watch(&mut self) -> Job {
        self.start(async |call, reports| {
            watch::watch(call, Scope::default(), &|_| reports.update(|count| count + 1)).await
        })
    }
}
