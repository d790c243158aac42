"""Each family of commands declares its options here, apart from its code, so that help is instant."""
