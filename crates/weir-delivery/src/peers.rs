//! What delivery asks of the other instances.

use async_trait::async_trait;
use weir_upstream::TableName;

use crate::fault::DeliveryError;
use crate::policy::Policy;

#[async_trait]
pub trait Peers: Send + Sync {
    /// Returns once this instance has tried to hear the latest of the others, and so of a pause.
    /// Fails if rows must not be delivered under this policy.
    async fn permit(&self, table: &TableName, policy: &Policy) -> Result<(), DeliveryError>;
}
