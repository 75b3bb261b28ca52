"""One module for each HTTP library, each with `install(module, link)`."""
