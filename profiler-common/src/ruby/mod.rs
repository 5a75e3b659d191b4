//! Walks the control frames of a thread of CRuby.
//!
//! ```text
//! VM -> ractor -> thread -> execution context -> control frames, in one array
//!                                                  |-> instruction sequence: label, path, lines
//!                                                  `-> environment -> method entry -> class
//! ```

mod classes;
mod driver;
mod frames;
mod gvl;
mod lines;
mod objects;
mod threads;

use bytemuck::{Pod, Zeroable};

pub use self::classes::ClassReader;
pub use self::driver::RubyWalker;
pub use self::frames::{BODY_LABEL, ISEQ_BODY, ISEQ_OF_FRAME};
pub use self::gvl::Gvl;
pub use self::threads::{RACTOR_OF_THREAD, RACTORS_OF_VM, VM_OF_THREAD};

/// The [`CodeObject::kind`](crate::CodeObject::kind) of a method of its owner's instances.
pub const INSTANCE_METHOD: u32 = 1;
/// The [`CodeObject::kind`](crate::CodeObject::kind) of a method of its owner itself.
pub const SINGLETON_METHOD: u32 = 2;
/// Stands for the file of a method that is written in C.
pub const C_FILE: &[u8; 7] = b"<cfunc>";

/// A process that has a Ruby VM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Process {
    /// Where `vm_exec` is, which tells this process from one that has had its pid.
    pub evaluation: u64,
    /// Where the `rb_vm_t` is.
    pub vm: u64,
    /// Where `ruby_global_symbols.ids` is.
    pub symbols: u64,
    /// The ID `__classpath__`, before 3.3.
    pub class_path_id: u64,
    /// The shape of Ruby's structures.
    pub layout: Layout,
}

/// Where the members of Ruby's structures are. Zero where a member is optional means it is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// `rb_vm_t.shape_list`, in 3.2.
    pub vm_shapes: u16,
    /// `rb_ractor_t.vmlr_node`
    pub ractor_node: u16,
    /// `rb_ractor_t.threads.set`
    pub ractor_threads: u16,
    /// `rb_thread_sched.running`
    pub gvl_holder: u16,
    /// `rb_thread_sched.readyq`, or the word before it.
    pub gvl_queue: u16,
    /// All futexes of `rb_thread_sched` are within this many bytes of its start.
    pub gvl_bytes: u16,
    /// `rb_thread_t.ec`
    pub thread_context: u16,
    /// `rb_thread_t.unblock.func`
    pub thread_unblock: u16,
    /// `rb_thread_t.nt`, from 3.2. Before that, the thread has the members of a native thread.
    pub thread_native: u16,
    /// `rb_native_thread.tid`
    pub native_id: u16,
    /// `rb_native_thread.cond`
    pub native_condition: u16,
    /// `rb_execution_context_t.machine.stack_start`
    pub context_stack: u16,
    /// The size of `rb_control_frame_t`, whose last member is `jit_return`.
    pub frame_bytes: u16,
    /// `rb_iseq_constant_body.insns_info`
    pub body_lines: u16,
    /// `rb_iseq_constant_body.local_iseq`
    pub body_method: u16,
    /// `rb_iseq_constant_body.zjit_payload`, from 4.0.
    pub body_zjit: u16,
    /// `rb_classext_t.classpath`, from the start of the class. Before 3.3 that is an instance variable.
    pub class_path: u16,
    /// `rb_classext_t.attached_object` likewise, or before 3.3 the ID `__attached__`.
    pub class_attached: u16,
    /// `RUBY_FL_SINGLETON`
    pub singleton_flag: u16,
    /// Non-zero in 3.1, whose objects all have five words, and whose first lines are Fixnums.
    pub has_fixed_slots: u16,
}
