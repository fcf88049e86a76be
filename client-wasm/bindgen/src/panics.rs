//! Takes the messages of panics out of the module.
//!
//! On `wasm32-unknown-unknown` a panic prints nothing and ends in a trap, so its message and its place in the source are
//! dead weight. Stable Rust has no flag that leaves them out.

use walrus::ir::{Instr, Unreachable, Visitor, dfs_in_order};
use walrus::{ConstExpr, DataKind, Function, FunctionKind, InstrLocId, LocalFunction, Module};

/// How the names of the standard library's functions begin.
const STANDARD_CRATES: [&str; 6] = ["core::", "core[", "alloc::", "alloc[", "std::", "std["];
/// A `core::panic::Location` has the address and length of a file name, a line and a column, each of four bytes.
const LOCATION_BYTES: usize = 16;
const MAX_FILE_NAME_BYTES: usize = 1024;

/// Makes each function of the standard library that never returns trap at once. `wasm-opt` then removes the code that
/// prepared its arguments.
pub fn trap_at_once(module: &mut Module) {
    for function in module.funcs.iter_mut() {
        let name = function.name.as_deref().unwrap_or_default();
        let is_standard = STANDARD_CRATES.iter().any(|prefix| name.starts_with(prefix));
        if let FunctionKind::Local(local) = &mut function.kind
            && is_standard
            && never_returns(local)
        {
            replace_with_trap(local);
        }
    }
}

/// The code that formats the messages stays in the module's table of function pointers, where `wasm-opt` cannot see that
/// it is dead. All formatting begins with a direct call into that code, so if no such call is left, this empties it.
pub fn drop_unused_formatting(module: &mut Module) {
    walrus::passes::gc::run(module);
    let formats = |function: &Function| {
        let name = function.name.as_deref().unwrap_or_default();
        name.contains("::fmt::") || name.contains("::PanicPayload>")
    };
    let begins_formatting = |function: &Function| match &function.kind {
        FunctionKind::Local(local) if !formats(function) => has_instruction(
            local,
            |instruction| matches!(instruction, Instr::Call(call) if formats(module.funcs.get(call.func))),
        ),
        _ => false,
    };
    if module.funcs.iter().any(begins_formatting) {
        return;
    }
    for function in module.funcs.iter_mut().filter(|function| formats(function)) {
        if let FunctionKind::Local(local) = &mut function.kind {
            replace_with_trap(local);
        }
    }
}

fn replace_with_trap(function: &mut LocalFunction) {
    function.block_mut(function.entry_block()).instrs = vec![(Unreachable {}.into(), Default::default())];
}

fn never_returns(function: &LocalFunction) -> bool {
    let body = function.entry_block();
    let returns_early = has_instruction(function, |instruction| match instruction {
        Instr::Return(_) | Instr::ReturnCall(_) | Instr::ReturnCallIndirect(_) => true,
        Instr::Br(branch) => branch.block == body,
        Instr::BrIf(branch) => branch.block == body,
        Instr::BrTable(table) => table.default == body || table.blocks.contains(&body),
        _ => false,
    });
    !returns_early && matches!(function.block(body).instrs.last(), Some((Instr::Unreachable(_), _)))
}

fn has_instruction(function: &LocalFunction, is_wanted: impl Fn(&Instr) -> bool) -> bool {
    struct Search<F> {
        is_wanted: F,
        is_found: bool,
    }

    impl<'a, F: Fn(&Instr) -> bool> Visitor<'a> for Search<F> {
        fn visit_instr(&mut self, instruction: &'a Instr, _: &'a InstrLocId) {
            self.is_found |= (self.is_wanted)(instruction);
        }
    }

    let mut search = Search { is_wanted, is_found: false };
    dfs_in_order(&mut search, function, function.entry_block());
    search.is_found
}

/// Fills the places of panics, and the names of their files, with zeros, which `wasm-opt` then leaves out.
pub fn erase_locations(module: &mut Module) {
    let segments: Vec<_> = module.data.iter().map(|data| data.id()).collect();
    for id in segments {
        let data = module.data.get_mut(id);
        if let DataKind::Active { offset: ConstExpr::Value(walrus::ir::Value::I32(address)), .. } = data.kind {
            erase_in_segment(&mut data.value, address as usize);
        }
    }
}

fn erase_in_segment(bytes: &mut [u8], address: usize) {
    let mut dead = Vec::new();
    for at in (0..bytes.len()).filter(|at| (address + at).is_multiple_of(4)) {
        if let Some(name) = file_name_of_location(bytes, address, at) {
            dead.extend([at..at + LOCATION_BYTES, name]);
        }
    }
    for range in dead {
        bytes[range].fill(0);
    }
}

/// Where the file's name lies, if a location begins at `at`. Only there is a name followed by a zero byte.
fn file_name_of_location(bytes: &[u8], address: usize, at: usize) -> Option<std::ops::Range<usize>> {
    let (words, _) = bytes.get(at..at + LOCATION_BYTES)?.as_chunks::<4>();
    let start = (u32::from_le_bytes(words[0]) as usize).checked_sub(address)?;
    let length = u32::from_le_bytes(words[1]) as usize;
    let name = bytes.get(start..=start + length).filter(|_| length <= MAX_FILE_NAME_BYTES)?;
    let is_path = name[..length].iter().all(u8::is_ascii_graphic) && name.ends_with(b".rs\0");
    is_path.then_some(start..start + length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_is_erased_and_other_strings_stay() {
        let words = |numbers: [u32; 4]| numbers.map(u32::to_le_bytes).concat();
        let (location, other) = (words([1000, 7, 12, 5]), words([1008, 8, 3, 4]));
        let mut bytes = [b"main.rs\0not_this".to_vec(), location, other.clone()].concat();
        erase_in_segment(&mut bytes, 1000);
        assert_eq!(bytes, [&[0; 8], &b"not_this"[..], &[0; 16], &other].concat());
    }
}
