# Probes a POSIX host, installs the daemon if need be, and becomes it. $1 is this launch's token.
#
# Needs no /tmp (so no here-documents), no locks, and nothing beyond what BusyBox, macOS and Termux have. The daemon
# inherits this shell's environment and umask, so all that changes them happens in a subshell.

pi_env_token=$1

say() {
	printf '\nPI-ENV:%s %s\n' "$pi_env_token" "$*"
}

# Takes what was being done and a message, which is split so that it comes out on one line.
fail() {
	clean
	set -f
	say fail $*
	exit 1
}

clean() {
	[ -z "$temp" ] || rm -f "$temp" 2>/dev/null
	[ -z "$reporter" ] || { kill "$reporter" && wait "$reporter"; } 2>/dev/null
	reporter=
}

has() {
	command -v "$1" >/dev/null 2>&1
}

# Takes a command that hashes its input, and a file.
has_our_hash() {
	case $($1 <"$2") in
	*"$pi_env_hash"*) return 0 ;;
	esac
	return 1
}

# Every session waits for this. openssl often takes half the time, but it may be missing or badly configured.
is_daemon() {
	[ -f "$1" ] || return 1
	has_our_hash 'openssl dgst -sha256' "$1" 2>/dev/null || has_our_hash "$hasher" "$1"
}

# Reads exactly the daemon. The relay sends nothing after it until we speak, so reading ahead does no harm.
receive() {
	if head -c 1 /dev/null >/dev/null 2>&1; then head -c "$pi_env_size"; else dd bs=1 count="$pi_env_size" 2>/dev/null; fi
}

install_daemon() {
	umask 077
	error=$(mkdir -p "$pi_env_dir" 2>&1) || [ -d "$pi_env_dir" ] || fail write "$error"
	# The name is this launch's own, and a rename is atomic, so any number of launches can do this at once.
	temp=$pi_env_dir/.pi-env.$pi_env_token
	trap 'clean; exit 1' HUP INT TERM PIPE
	# cat does the writing, because it names a full disk where a shell or BusyBox's head says "I/O error".
	error=$({ echo 'exit 0' | cat >"$temp" && chmod 700 "$temp"; } 2>&1) || fail write "$error"
	# 126 is a refusal to run it. Any other failure only means that there is no /bin/sh, as on Termux.
	"$temp" </dev/null 2>/dev/null
	[ $? != 126 ] || fail noexec
	say upload
	while sleep 1 </dev/null >/dev/null 2>&1 && [ -f "$temp" ]; do say got $(wc -c <"$temp"); done 2>/dev/null &
	reporter=$!
	error=$({ receive | cat >"$temp"; } 2>&1) || fail write "$error"
	is_daemon "$temp" || fail verify
	error=$(mv -f "$temp" "$pi_env_file" 2>&1) || fail write "$error"
	clean
}

# A daemon's modification time is its last use. The patterns match our files only, for the folder may be shared.
tidy() {
	touch -c "$pi_env_file"
	hex='[0-9a-f][0-9a-f][0-9a-f][0-9a-f]'
	hex=$hex$hex$hex$hex$hex$hex$hex$hex
	cd "$pi_env_dir" && find . -maxdepth 1 -type f ! -name "${pi_env_file##*/}" \
		\( -name "pi-env-$hex" -mtime +29 -o -name ".pi-env.$hex" -mtime +0 \) -exec rm -f {} \;
}

say probe $(uname -sm) $(uname -o 2>/dev/null)
read -r pi_env_hash pi_env_size pi_env_name && IFS= read -r pi_env_dir || exit 1
case $pi_env_dir in
/*) ;;
*) pi_env_dir=${HOME:-$PWD}/$pi_env_dir ;;
esac
pi_env_file=$pi_env_dir/$pi_env_name

(
	# bash takes these options from an exported SHELLOPTS.
	set +euC
	export LC_ALL=C
	temp= reporter=
	[ -n "$TMPDIR" ] || say warn no-tmpdir
	case $LD_PRELOAD in
	*termux-exec*) ;;
	*) say warn no-termux-exec ;;
	esac
	if has sha256sum; then
		hasher=sha256sum
	elif has shasum; then
		hasher='shasum -a 256'
	elif has openssl; then
		hasher='openssl dgst -sha256'
	else
		fail hash
	fi
	{ [ -x "$pi_env_file" ] && is_daemon "$pi_env_file"; } || install_daemon
	tidy >/dev/null 2>&1
	exit 0
) || exit 1

# Spill files and many programs need a temporary folder, and would look for it in /tmp.
if [ -z "${TMPDIR-}${TMP-}${TEMP-}" ] && [ ! -w /tmp/. ]; then
	if [ -w "${PREFIX-}/tmp/." ]; then
		export TMPDIR="$PREFIX/tmp"
	elif (umask 077 && mkdir -p "$pi_env_dir/tmp") 2>/dev/null; then
		export TMPDIR="$pi_env_dir/tmp"
	fi
fi

# With SSH_CLIENT set and no shell above it, `bash -c` reads ~/.bashrc. Our daemon sees to that itself, but Pi's does
# not. If this shell is bash, it takes one off the level at the `exec`.
case ${SHLVL-0} in
0 | 1)
	export SHLVL=1
	[ -z "${BASH_VERSION-}" ] || SHLVL=2
	;;
esac

say start
exec "$pi_env_file" serve --token "$pi_env_token"
