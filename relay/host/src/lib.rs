//! Starts pi-env daemons, locally or through the system's ssh.
