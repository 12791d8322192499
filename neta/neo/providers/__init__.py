"""Model providers: their quirks as data, and one adapter for each wire format."""
