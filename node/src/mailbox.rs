//! Arguments through a shared buffer, for `Limiter.admit` and `Signer.proof`. The SvelteKit hooks
//! sign this way, but admit through the ordinary methods, budget by budget.
//!
//! Node takes longer to pass a few strings to a method than the core takes to admit and sign. So
//! `lib/mailbox.ts` writes short ASCII text here and calls a plain function; anything else goes
//! to the ordinary method. The buffer holds a ticket, then texts that each follow their length.

use std::array;
use std::cell::RefCell;

use napi::bindgen_prelude::{Buffer, Function, ToNapiValue};
use napi::{Env, Result};

use crate::error;
use crate::ticket::Ticket;

const TICKET_BYTES: usize = size_of::<Ticket>();

/// A function with no arguments that gives `work` the ticket, which it may replace, and the
/// texts. JavaScript does not run meanwhile, so nothing else touches the buffer.
pub(crate) fn reader<const TEXTS: usize, T: ToNapiValue>(
    env: &Env,
    mailbox: Buffer,
    work: impl Fn(&Env, &mut Ticket, [&str; TEXTS]) -> T + 'static,
) -> Result<Function<'_, (), T>> {
    let mailbox = RefCell::new(mailbox);
    env.create_function_from_closure("readMailbox", move |call| {
        let mut mailbox = mailbox.borrow_mut();
        let unreadable = || error("the mailbox is unreadable");
        let (words, rest) = mailbox.split_at_mut_checked(TICKET_BYTES).ok_or_else(unreadable)?;
        let words = words.as_chunks_mut().0;
        let mut ticket = array::from_fn(|index| i32::from_ne_bytes(words[index]));
        let result = work(call.env, &mut ticket, texts(rest).ok_or_else(unreadable)?);
        words.copy_from_slice(&ticket.map(i32::to_ne_bytes));
        Ok(result)
    })
}

#[inline]
fn texts<const TEXTS: usize>(bytes: &[u8]) -> Option<[&str; TEXTS]> {
    let (mut spans, mut end) = ([(0, 0); TEXTS], 0);
    for span in &mut spans {
        *span = (end + 1, end + 1 + usize::from(*bytes.get(end)?));
        end = span.1;
    }
    // The lengths are ASCII too, so one check covers every text.
    let all = str::from_utf8(bytes.get(..end)?).ok()?;
    Some(spans.map(|(start, end)| all.get(start..end).unwrap_or_default()))
}
