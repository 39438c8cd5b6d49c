//! The body of a response that has passed a layer.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

pin_project! {
    /// The inner service's body, or the text of a refusal.
    #[derive(Debug)]
    pub struct ResponseBody<B> {
        #[pin]
        inner: Option<B>,
        // Boxed, so that the usual response stays small.
        refusal: Option<Box<Bytes>>,
    }
}

impl<B> ResponseBody<B> {
    pub(super) fn inner(body: B) -> Self {
        Self { inner: Some(body), refusal: None }
    }

    pub(super) fn refusal(text: String) -> Self {
        Self { inner: None, refusal: (!text.is_empty()).then(|| Box::new(text.into())) }
    }
}

/// An empty body, which tower-http's CORS layer needs for a preflight.
impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { inner: None, refusal: None }
    }
}

impl<B: Body<Data: From<Bytes>>> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        match this.inner.as_pin_mut() {
            Some(inner) => inner.poll_frame(context),
            None => Poll::Ready(this.refusal.take().map(|text| Ok(Frame::data((*text).into())))),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.inner.as_ref().map_or(self.refusal.is_none(), B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let refusal =
            || SizeHint::with_exact(self.refusal.as_ref().map_or(0, |it| it.len() as u64));
        self.inner.as_ref().map_or_else(refusal, B::size_hint)
    }
}
