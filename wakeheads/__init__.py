"""Context-enriched heads for wake-word detection."""
