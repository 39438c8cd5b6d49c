//! Both sides together, and the files that the project ships.

mod end_to_end;
mod example_policies;
mod manual;
mod nginx;
mod rollback;
mod vectors;
