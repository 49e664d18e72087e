//! The commands of an operator, the status page and the deployment files.
