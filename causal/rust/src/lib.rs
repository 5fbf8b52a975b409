//! Progress points for `stackcausal`, flamekit's causal profiler.
//!
//! A point tells the profiler what "faster" means for the program. Outside `stackcausal` it does
//! nothing, and threads need no set-up.
//!
//! ```
//! for _request in 0..3 {
//!     stackcausal::scope!("request"); // latency: from here to the end of the block
//!     stackcausal::progress!("done"); // throughput: one more unit of work
//! }
//! ```

use std::ffi::{c_char, c_int, CString};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::OnceLock;

/// One unit of work is done. Without a name the point is called `FILE:LINE`.
#[macro_export]
macro_rules! progress {
    () => {
        $crate::progress!(concat!(file!(), ":", line!()))
    };
    ($name:expr) => {
        $crate::__site!(Throughput, $name).visit()
    };
}

/// A request begins. Its latency lasts until an [`end!`] of the same name, on any thread.
#[macro_export]
macro_rules! begin {
    ($name:expr) => {
        $crate::__site!(Begin, $name).visit()
    };
}

/// A request that [`begin!`] announced is over.
#[macro_export]
macro_rules! end {
    ($name:expr) => {
        $crate::__site!(End, $name).visit()
    };
}

/// [`begin!`] now, and [`end!`] when the enclosing block is left in any way.
#[macro_export]
macro_rules! scope {
    ($name:expr) => {
        $crate::begin!($name);
        let _scope = $crate::VisitOnDrop($crate::__site!(End, $name));
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __site {
    ($kind:ident, $name:expr) => {{
        static SITE: $crate::Site = $crate::Site::new($crate::Kind::$kind, $name);
        &SITE
    }};
}

#[doc(hidden)]
#[derive(Clone, Copy)]
pub enum Kind {
    Throughput = 1,
    Begin,
    End,
}

#[doc(hidden)]
pub struct Site {
    kind: Kind,
    name: &'static str,
    link: OnceLock<Option<Link>>,
}

struct Link {
    count: &'static AtomicUsize,
    notify: Option<Notify>,
}

type GetCounter = unsafe extern "C" fn(c_int, *const c_char) -> Option<&'static AtomicUsize>;
type Notify = extern "C" fn();

impl Site {
    pub const fn new(kind: Kind, name: &'static str) -> Self {
        Self { kind, name, link: OnceLock::new() }
    }

    #[inline]
    pub fn visit(&self) {
        if let Some(link) = self.link.get_or_init(|| self.connect()) {
            link.count.fetch_add(1, Ordering::Relaxed);
            if let Some(notify) = link.notify {
                notify();
            }
        }
    }

    #[cold]
    fn connect(&self) -> Option<Link> {
        let (get_counter, notify) = runtime();
        let name = CString::new(self.name).ok()?;
        // SAFETY: the runtime copies the name, and its counters never move.
        let count = unsafe { get_counter?(self.kind as c_int, name.as_ptr()) }?;
        Some(Link { count, notify })
    }
}

#[doc(hidden)]
pub struct VisitOnDrop(pub &'static Site);

impl Drop for VisitOnDrop {
    #[inline]
    fn drop(&mut self) {
        self.0.visit();
    }
}

#[cfg(target_os = "linux")]
fn runtime() -> (Option<GetCounter>, Option<Notify>) {
    use std::ffi::c_void;
    use std::mem::transmute;

    extern "C" {
        fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    }
    // SAFETY: a null handle is RTLD_DEFAULT, the names end in NUL, and coz's ABI gives the types.
    unsafe {
        let find = |name: &[u8]| dlsym(std::ptr::null_mut(), name.as_ptr().cast());
        (
            transmute::<*mut c_void, Option<GetCounter>>(find(b"_coz_get_counter\0")),
            transmute::<*mut c_void, Option<Notify>>(find(b"_coz_add_delays\0")),
        )
    }
}

#[cfg(not(target_os = "linux"))]
fn runtime() -> (Option<GetCounter>, Option<Notify>) {
    (None, None)
}
