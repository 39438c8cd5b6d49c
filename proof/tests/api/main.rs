//! The public API of `harmony-proof`. The published vectors run in the workspace's `tests/`.

mod clock;
mod keys;
mod wire;

const KEY_1: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
const KEY_2: &str = "202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f";
const ID_1: &str = "1f14d07d";
const ID_2: &str = "c17964a5";
