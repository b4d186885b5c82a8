# shellcheck shell=bash
# Shared by the scripts: packages, and a private PostgreSQL with ced_fdw installed.
#
# Nothing here touches an existing cluster or installation.  Set CED_BUILD_DIR to
# keep the build between runs, and COPT for more compiler flags.

set -euo pipefail

SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PG_CONFIG=${PG_CONFIG:-pg_config}
WORK=
CLEANUP=()

die() {
	echo "error: $*" >&2
	exit 1
}

has_sources() {
	[ -d "$SOURCE/src" ]
}

# Installs those of these Debian packages that are missing.
need_packages() {
	local missing=() package
	command -v dpkg-query >/dev/null || return 0
	for package in "$@"; do
		dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0

	local sudo=(env)
	if [ "$(id -u)" != 0 ]; then
		sudo -n true 2>/dev/null ||
			die "packages are missing. Run this as root, then try again:"$'\n'"  apt-get update && apt-get install -y ${missing[*]}"
		sudo=(sudo env)
	fi
	echo "Installing ${missing[*]}"
	sudo+=(DEBIAN_FRONTEND=noninteractive)
	# One unreachable source need not stop the installation.
	"${sudo[@]}" apt-get update -qq -o Acquire::Retries=3 || true
	"${sudo[@]}" apt-get install -y -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300 \
		--no-install-recommends "${missing[@]}" >/dev/null
}

# The server and what the build needs, and any further packages.
need_build_packages() {
	local packages=(build-essential libpq-dev libprotobuf-c-dev protobuf-c-compiler liblz4-dev libzstd-dev) major
	if [ "$PG_CONFIG" = pg_config ] && command -v apt-cache >/dev/null; then
		major=$(find /usr/lib/postgresql -path '*/bin/pg_config' 2>/dev/null | cut -d/ -f5 | sort -n | tail -1 || true)
		if [ -n "$major" ]; then
			packages+=("postgresql-$major" "postgresql-server-dev-$major")
		else
			packages+=(postgresql postgresql-server-dev-all)
		fi
	fi
	need_packages "${packages[@]}" "$@"
	command -v "$PG_CONFIG" >/dev/null || die "there is no $PG_CONFIG; set PG_CONFIG to PostgreSQL's pg_config"
}

# PostgreSQL refuses to run as root.
as_server_user() {
	if [ "$(id -u)" = 0 ]; then
		setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"
	else
		"$@"
	fi
}

clean_up() {
	local status=$? step pidfile
	trap '' INT TERM HUP PIPE
	set +e
	for step in "${CLEANUP[@]}"; do "$step"; done
	while IFS= read -r pidfile; do
		as_server_user "$BIN/pg_ctl" stop -s -m immediate -D "$(dirname "$pidfile")" 2>/dev/null
	done < <(find "$WORK" -path "$WORK/pg*" -prune -o -name postmaster.pid -print)
	cd / && rm -rf "$WORK"
	exit "$status"
}

# The project's files, in a checkout or in an unpacked archive.
project_files() (
	cd "$SOURCE"
	if [ -e .git ] && git rev-parse 2>/dev/null; then
		git ls-files | while IFS= read -r file; do [ ! -e "$file" ] || echo "$file"; done
	else
		find . \( -name .git -o -name build -o -name results -o -name '__pycache__' \) -prune -o -type f \
			! -name '*.[od]' ! -name '*.so' ! -name '*.tar.gz' ! -name '*.deb' -printf '%P\n' | LC_ALL=C sort
	fi
)

# Creates $WORK.  On exit, the clusters in it are stopped and it is removed.
make_workspace() {
	WORK=$(mktemp -d "${TMPDIR:-/tmp}/ced.XXXXXX")
	trap clean_up EXIT
	trap 'exit 130' INT TERM HUP PIPE
}

# A copy of PostgreSQL normally finds its directories relative to itself.  conda
# patches absolute paths into the programs, padded with zeros; patch the copy likewise.
relocate_copy() {
	local pg_config=$1 root=$2 bin
	bin=$root$("$pg_config" --bindir)
	[ "$("$bin/pg_config" --sharedir)" = "$("$pg_config" --sharedir)" ] || return 0
	ROOT=$root PATHS=$("$pg_config" --pkglibdir --sharedir) perl -0777 -pi -e '
		my $room = length $ENV{ROOT};
		for my $path (split /\n/, $ENV{PATHS}) {
			s/(?<=\0)\Q$path\E\0{$room}(?=\0)/$ENV{ROOT}$path/g or die "cannot relocate $ARGV\n";
		}' "$bin/postgres" "$bin/pg_config"
}

# Copies the PostgreSQL of a pg_config under a new root, and installs ced_fdw there.
# A fourth argument names other sources than these.
install_copy() {
	local pg_config=$1 root=$2 build=$3 source=${4:-$SOURCE} directory flags
	for directory in $("$pg_config" --bindir --pkglibdir --sharedir); do
		mkdir -p "$root$directory"
		tar -C "$directory" --exclude=./bitcode --exclude='ced_fdw*' -cf - . | tar -C "$root$directory" -xf -
	done
	relocate_copy "$pg_config" "$root"

	mkdir -p "$build"
	flags="$pg_config ${COPT:-} $(cksum <"$source/Makefile")"
	if [ "$(cat "$build/flags" 2>/dev/null)" != "$flags" ]; then
		rm -f "$build"/src/*.o "$build"/src/*/*.o "$build"/build/proto/*.o
		echo "$flags" >"$build/flags"
	fi

	# A kept build must not hold sources that have since been removed.
	rm -rf "$build"/src/*.[ch] "$build"/src/*/*.[ch] "$build/sql"
	tar -C "$source" --exclude='*.[od]' -cf - Makefile ced_fdw.control proto sql src | tar -C "$build" -xf -
	echo "Building ced_fdw for $("$pg_config" --version)"
	MAKEFLAGS='' make -s -C "$build" -j "$(nproc)" install PG_CONFIG="$pg_config" DESTDIR="$root" COPT="${COPT:-}"
}

# Installs ced_fdw into a copy of PostgreSQL under $WORK.  Puts that copy's
# programs ($BIN) first in PATH, and moves to $WORK.  The scripts in the Debian
# package have no sources beside them, and use the installed ced_fdw instead.
make_sandbox() {
	make_workspace
	PG_CONFIG=$(realpath -s "$(command -v "$PG_CONFIG")")
	BIN=$("$PG_CONFIG" --bindir)
	if has_sources; then
		BIN=$WORK/pg$BIN
		install_copy "$PG_CONFIG" "$WORK/pg" "${CED_BUILD_DIR:-$WORK/build}"
	fi

	# libpq's variables could lead a client to somebody's real server.
	local name
	for name in "${!PG@}"; do
		if [[ $name != PG_* ]]; then export -n "${name?}"; fi
	done
	export PATH=$BIN:$PATH HOME=$WORK LC_ALL=C.UTF-8
	cd "$WORK"
	give_to_server_user
}

give_to_server_user() {
	if [ "$(id -u)" = 0 ]; then chown -R nobody:nogroup "$WORK"; fi
}

# "ced_fdw-VERSION".  META.json has the version; the other files must agree with it.
release_name() {
	local version
	version=$(sed -n 's/^  "version": "\(.*\)",$/\1/p' "$SOURCE/META.json")
	grep -qxF "default_version = '${version%.*}'" "$SOURCE/ced_fdw.control" ||
		die "ced_fdw.control does not have version ${version%.*}"
	grep -qxF "#define CED_VERSION \"${version%.*}\"" "$SOURCE/src/server/extension.h" ||
		die "src/server/extension.h does not have version ${version%.*}"
	head -1 "$SOURCE/debian/changelog" | grep -qF "($version)" || die "debian/changelog does not start with version $version"
	echo "ced_fdw-$version"
}

copy_project() {
	mkdir "$1"
	project_files | tar -C "$SOURCE" -cf - --verbatim-files-from -T - | tar -C "$1" --no-same-owner -xf -
}
