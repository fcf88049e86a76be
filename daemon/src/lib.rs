//! The daemon that serves files, commands and watchers on stdio.
