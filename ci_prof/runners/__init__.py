"""Building and caching runner bundles. native/ holds their C++ sources."""
