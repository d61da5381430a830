"""Pure, batched environments."""
