# shellcheck shell=bash
# A throwaway edge and cloud on loopback, with generated readings that the cloud archives.
#
# DEMO_ROWS is the number of readings, rounded up to a multiple of 500,000.

# shellcheck source=scripts/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

COLUMNS_OF_READINGS='time timestamptz NOT NULL, device text, temp float8, rpm integer'
BATCH_ROWS=500000
DEMO_ROWS=${DEMO_ROWS:-8000000}
[[ $DEMO_ROWS =~ ^[1-9][0-9]{0,9}$ ]] || die "DEMO_ROWS must be a positive whole number"

declare -A CORE PORT

# Gives each tier a core of its own, if we may use two.
choose_cores() {
	local range cores=()
	for range in $(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status | tr , ' '); do
		mapfile -t -O "${#cores[@]}" cores < <(seq "${range%-*}" "${range#*-}")
	done
	CORE=([edge]=${cores[0]} [cloud]=${cores[-1]} [edge2]=${cores[-1]})
}

start_tier() {
	local tier=$1 attempt
	as_server_user initdb -D "$tier" -U postgres -A scram-sha-256 --pwfile=password -E UTF8 --no-sync >/dev/null
	cat >>"$tier/postgresql.conf" <<-EOF
		shared_preload_libraries = 'ced_fdw'
		listen_addresses = '127.0.0.1'
		unix_socket_directories = ''
		timezone = 'UTC'
		max_parallel_workers_per_gather = 0
		jit = off
		ced.cloud_timeout = 30s
	EOF

	# Only binding a port shows that it is free.
	for attempt in {1..20}; do
		PORT[$tier]=$((20000 + RANDOM % 10000))
		if as_server_user taskset -c "${CORE[$tier]}" pg_ctl start -s -D "$tier" -l "$tier/log.$attempt" \
			-o "-p ${PORT[$tier]}" >/dev/null 2>&1; then
			echo "Started $tier on port ${PORT[$tier]}, core ${CORE[$tier]}"
			return
		fi
		grep -q 'could not bind' "$tier/log.$attempt" || break
	done
	cat "$tier/log.$attempt" >&2
	die "$tier did not start"
}

# psql on a tier
on() {
	psql -X -q -A -t -v ON_ERROR_STOP=1 -p "${PORT[$1]}" "${@:2}"
}

# Redraws the line on a terminal.  Elsewhere it prints nothing.
show_progress() {
	local label=$1 percent=$2 bar='########################################'
	if [ -t 1 ]; then printf '\r\033[K  [%-40s] %3d%%  %s' "${bar:0:percent*40/100}" "$percent" "$label"; fi
}

end_progress() {
	if [ -t 1 ]; then printf '\r\033[K'; fi
}

set_up_cloud() {
	on cloud <<-EOF
		CREATE EXTENSION ced_fdw;
		CREATE SERVER here FOREIGN DATA WRAPPER ced_fdw;
		CREATE FOREIGN TABLE fleet (path text, $COLUMNS_OF_READINGS)
		    SERVER here OPTIONS (paths 'root.plant.*.readings', path_column 'path');
	EOF
}

admit_gateway() {
	on cloud <<-EOF >/dev/null
		CREATE ROLE $1 LOGIN PASSWORD '$PGPASSWORD';
		SELECT ced.allow_edge('$1'), ced.allow_archive('$1', 'root.plant.$1.*');
	EOF
}

# Gives a tier the tables of a gateway, which logs in to the cloud as this role.
set_up_gateway() {
	local tier=$1 role=$2
	on "$tier" <<-EOF
		CREATE EXTENSION ced_fdw;
		CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw
		    OPTIONS (host '127.0.0.1', port '${PORT[cloud]}', dbname 'postgres');
		CREATE USER MAPPING FOR PUBLIC SERVER plant OPTIONS (user '$role', password '$PGPASSWORD');
		SELECT format('It reaches the cloud as %s, in %s ms.', role, round(round_trip_ms::numeric, 1)) FROM ced.ping('plant');

		CREATE FOREIGN TABLE readings ($COLUMNS_OF_READINGS)
		    SERVER plant OPTIONS (series_columns 'device', path 'root.plant.$role.readings', sync 'archive');
		CREATE TABLE tags (device text PRIMARY KEY, line text, alarm_temp float8);
		INSERT INTO tags SELECT 'press-' || d, chr(65 + d % 3), 77 + d % 4 FROM generate_series(0, 9) AS d;
		ANALYZE tags;
	EOF
}

# Temperatures come in quarters of a degree, so their sums are exact in any order.
load_readings() {
	local tier=$1 batches=$((($2 + BATCH_ROWS - 1) / BATCH_ROWS)) seconds=$((BATCH_ROWS / 10)) batch
	echo "Loading $((batches * BATCH_ROWS)) readings of 10 machines"
	for ((batch = 0; batch < batches; batch++)); do
		show_progress "$((batch * BATCH_ROWS)) rows" $((100 * batch / batches))
		on "$tier" <<-EOF
			INSERT INTO readings
			SELECT to_timestamp(1735689600 + s), device,
			       round(240 + 60 * sin(s / 900.0::float8 + d) + 24 * random()) / 4, 1000 + 500 * random()
			FROM (SELECT d, 'press-' || d AS device FROM generate_series(0, 9) AS d OFFSET 0) AS machines,
			     LATERAL generate_series($batch * $seconds + 0 * d, ($batch + 1) * $seconds - 1) AS s
		EOF
	done
	end_progress
	on "$tier" <<-'EOF'
		SELECT ced.compact('readings') \gset
		ANALYZE readings;
		SELECT ced.sync('readings') \gset
		SELECT format('They take %s, or %s bytes a row, and the cloud has archived them.', pg_size_pretty(bytes),
		              round(bytes::numeric / rows, 1))
		FROM ced.tables;
	EOF
}

# The arguments are the tier, its role on the cloud, and the number of readings.
add_gateway() {
	start_tier "$1"
	admit_gateway "$2"
	set_up_gateway "$1" "$2"
	load_readings "$1" "$3"
}

start_pair() {
	if has_sources; then need_build_packages util-linux; fi
	make_sandbox
	choose_cores
	PGPASSWORD=$(od -A n -N 16 -t x1 /dev/urandom | tr -d ' ')
	export PGHOST=127.0.0.1 PGUSER=postgres PGDATABASE=postgres PGPASSWORD
	(umask 077 && echo "$PGPASSWORD" >password)
	give_to_server_user
	start_tier cloud
	set_up_cloud
	add_gateway edge edge1 "$DEMO_ROWS"
}
