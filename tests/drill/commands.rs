//! `weir check` and `weir audit` on replicas.
