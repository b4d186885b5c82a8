# A proxy on loopback between an edge and its cloud, which breaks the link to order.
#
# It cuts each connection into exchanges: "startup", and then one for each request,
# named by its kind.  A fault is a hash:
#
#   on      startup, probe, lease, upload, inventory, download, deposit or survey; default: all
#   nth     only this exchange of that kind on each connection, from 1
#   chance  only this share of them
#   side    request or reply (default)
#   at      a byte offset; negative from the end; between 0 and 1 a share; default: random
#   do      cut      close the connection after "at" bytes
#           stall    pass "at" bytes and no more, until the faults are changed
#           flip     invert the byte at "at"
#           drip     pass "bytes" at a time, with short pauses
#           version  claim another version of the protocol
#           rewrite  apply the function "with", one of %rewrites, and mend the checksum
#           append   add the numbers in "fields" to the message, as pairs of field and value
#           flood    announce a row of a gigabyte, and go on sending it
#           refuse   do not listen at all
package CedProxy;

use strict;
use warnings;

use CedWire qw(changed encode decode mutated seal unseal);
use IO::Select;
use IO::Socket::INET;
use JSON::PP qw(decode_json encode_json);
use List::Util qw(first);
use POSIX qw(_exit);
use PostgreSQL::Test::Cluster;
use Socket qw(AF_UNIX SOCK_STREAM IPPROTO_TCP TCP_NODELAY);

my %kinds = (3 => 'probe', 4 => 'lease', 5 => 'upload', 6 => 'inventory', 7 => 'download', 8 => 'deposit', 9 => 'survey');
my %opposite = (request => 'reply', reply => 'request');

sub flip
{
	my ($bytes, $at) = @_;

	vec($bytes, $at, 8) ^= 0xff;
	return $bytes;
}

# The numbers are those of Reply, or for "spec" of Request, in proto/link.proto.
my $flip_middle = sub { \flip(${ $_[0] }, length(${ $_[0] }) / 2) };
my %rewrites = (
	query => [ sub { return { fixed => flip($_[0]{fixed}, 0) } }, 1, 1 ],
	source => [ sub { $_[0] + 1 }, 1, 3 ],
	sequence => [ sub { $_[0] + 1 }, 1, 4 ],
	held => [ sub { \(${ $_[0] } . "\1") }, 4 ],
	position => [ sub { $_[0] + 1024 * 1024 }, 5, 1, 2, 1 ],
	pages => [ $flip_middle, 5, 1, 4, 2 ],
	rows => [ $flip_middle, 5, 2 ],
	groups => [ sub { \(${ $_[0] } =~ s/.\z//sr) }, 5, 3 ],
	spec => [ sub { \(${ $_[0] } . encode(9 => [ 99 => 1 ])) }, 4, 4 ],
	survey => [ sub { \mutated(${ $_[0] }) }, 10 ],
	received => [ sub { $_[0] + 2**30 }, 6 ]
);

# The proxy's process

my ($listener, $own_port, $cloud_port, @faults, %counts, @connections);

sub messages
{
	my ($bytes) = @_;
	my @messages;

	push @messages, substr $bytes, 0, 1 + unpack('xN', $bytes), '' while length $bytes;
	return @messages;
}

# Takes a whole request or reply from the start of a buffer, if there is one.
sub take_exchange
{
	my ($connection, $side) = @_;
	my $buffer = \$connection->{$side}{in};
	my $end = 0;

	if ($side eq 'request' && !$connection->{seen}{request}{startup})
	{
		return if length $$buffer < 4 || length $$buffer < unpack 'N', $$buffer;
		return substr $$buffer, 0, unpack('N', $$buffer), '';
	}
	while (length $$buffer >= $end + 5)
	{
		my ($type, $length) = unpack 'aN', substr $$buffer, $end, 5;

		$end += 1 + $length;
		return if $end > length $$buffer;
		return substr $$buffer, 0, $end, '' if $type eq ($side eq 'request' ? 'S' : 'Z');
	}
	return;
}

# Applies a function to the sealed message in a Bind or a DataRow.
sub with_payload
{
	my ($exchange, $side, $function) = @_;
	my ($type, $head) = $side eq 'request' ? ('B', 8) : ('D', 2);
	my @messages = messages($exchange);

	for my $message (grep { /^$type/ } @messages)
	{
		my ($before, $payload, $after) = unpack "x5 a$head N/a a*", $message;
		my $body = pack 'a* N/a* a*', $before, $function->($payload), $after;

		$message = pack 'aNa*', $type, 4 + length $body, $body;
	}
	return join '', @messages;
}

sub kind_of
{
	my ($connection, $side, $exchange) = @_;
	my $kind = 'startup';

	return shift @{ $connection->{asked} } // 'startup' if $side eq 'reply';
	if ($connection->{seen}{request}{startup})
	{
		with_payload(
			$exchange,
			$side,
			sub {
				my %fields = decode(unseal($_[0]));

				$kind = $kinds{ first { $fields{$_} } keys %kinds };
				return $_[0];
			}
		);
	}
	push @{ $connection->{asked} }, $kind;
	return $kind;
}

# Returns the bytes to pass on.
sub apply
{
	my ($fault, $connection, $side, $exchange) = @_;
	my ($action, $at, $stream) = ($fault->{do}, $fault->{at} // rand, $connection->{$side});

	$at = int($at < 0 ? length($exchange) + $at : $at < 1 ? length($exchange) * $at : $at);
	return flip($exchange, $at) if $action eq 'flip';
	return with_payload($exchange, $side, sub { pack('V', 2) . substr $_[0], 4 }) if $action eq 'version';
	return with_payload($exchange, $side, sub { seal(changed(unseal($_[0]), @{ $rewrites{ $fault->{with} } })) })
	  if $action eq 'rewrite';
	return with_payload($exchange, $side, sub { seal(unseal($_[0]) . encode(@{ $fault->{fields} })) })
	  if $action eq 'append';
	if ($action eq 'drip')
	{
		$stream->{drip} = $fault->{bytes};
		return $exchange;
	}
	$stream->{ending} = $action;
	return substr $exchange, 0, $at if $action ne 'flood';
	$stream->{drip} = 65_536;
	return join('', (messages($exchange))[ 0 .. 2 ]) . pack 'aNnN', 'D', 2**30 + 10, 1, 2**30;
}

sub relay
{
	my ($connection, $side) = @_;
	my $stream = $connection->{$side};

	while (!$stream->{ending} && defined(my $exchange = take_exchange($connection, $side)))
	{
		my $kind = kind_of($connection, $side, $exchange);
		my $nth = ++$connection->{seen}{$side}{$kind};
		my $fault = first
		{
			($_->{side} // 'reply') eq $side
			  && ($_->{on} // $kind) eq $kind
			  && ($_->{nth} // $nth) == $nth
			  && rand() <
			  ($_->{chance} // 1)
		} @faults;

		$counts{faults}++ if $fault;
		$exchange = apply($fault, $connection, $side, $exchange) if $fault;
		$stream->{out} .= $exchange;
		next if $side eq 'reply';
		$counts{$kind}++;
		$counts{"${kind}_bytes"} += length $exchange;
	}
	return;
}

sub hang_up
{
	my ($connection) = @_;

	close $connection->{$_}{from} for keys %opposite;
	@connections = grep { $_ != $connection } @connections;
	return;
}

sub accept_connection
{
	my $edge = $listener->accept or return;
	my $cloud = IO::Socket::INET->new("127.0.0.1:$cloud_port") or return;

	for my $socket ($edge, $cloud)
	{
		$socket->blocking(0);
		setsockopt $socket, IPPROTO_TCP, TCP_NODELAY, 1;
	}
	push @connections,
	  { request => { from => $edge, in => '', out => '' }, reply => { from => $cloud, in => '', out => '' } };
	return;
}

# Moves what it can in one direction.  Returns false when the connection is over.
sub move
{
	my ($connection, $side) = @_;
	my $stream = $connection->{$side};
	my $count = sysread $stream->{from}, $stream->{in}, 1 << 20, length $stream->{in};
	my $closed = defined $count ? $count == 0 : !$!{EAGAIN};

	relay($connection, $side);
	$stream->{out} .= substr $stream->{in}, 0, length $stream->{in}, '' if $closed && !$stream->{ending};
	$stream->{out} = 'x' x 2**20 if ($stream->{ending} // '') eq 'flood' && $stream->{out} eq '';
	if (length $stream->{out})
	{
		$count = syswrite $connection->{ $opposite{$side} }{from}, $stream->{out},
		  $stream->{drip} // length $stream->{out};
		return 0 if !defined $count && !$!{EAGAIN};
		substr $stream->{out}, 0, $count // 0, '';
		$counts{"${side}_total"} += $count // 0;
	}
	return 1 if length $stream->{out};
	return !$closed && ($stream->{ending} // '') ne 'cut';
}

sub obey
{
	my ($order) = @_;

	return if !$order->{faults};
	@faults = @{ $order->{faults} };
	%counts = ();
	hang_up($_) for grep { $order->{hang_up} || $_->{request}{ending} || $_->{reply}{ending} } my @all = @connections;
	undef $listener if grep { $_->{do} eq 'refuse' } @faults;
	return if $listener || grep { $_->{do} eq 'refuse' } @faults;
	$listener = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$own_port", Listen => 64, ReuseAddr => 1, Blocking => 0)
	  or die "could not listen on port $own_port: $!\n";
	return;
}

sub serve
{
	my ($control) = @_;

	while (1)
	{
		my $readers = IO::Select->new($control, $listener // ());
		my $writers = IO::Select->new;
		my $pause;

		for my $connection (@connections)
		{
			for my $side (keys %opposite)
			{
				my $stream = $connection->{$side};
				my $has_more = length $stream->{out} || ($stream->{ending} // '') eq 'flood';

				$readers->add($stream->{from});
				$pause = 0.0002 if $has_more && $stream->{drip};
				$writers->add($connection->{ $opposite{$side} }{from}) if $has_more && !$stream->{drip};
			}
		}
		my ($ready) = IO::Select->select($readers, $writers, undef, $pause);

		for my $connection (my @all = @connections)
		{
			hang_up($connection) if !(move($connection, 'request') && move($connection, 'reply'));
		}
		accept_connection() if $listener;
		next if !grep { $_ == $control } @{ $ready // [] };
		obey(decode_json(readline($control) // last));
		print {$control} encode_json(\%counts), "\n";
	}
	return;
}

# The test's process

# The proxy ends with the test.
sub new
{
	my ($class, $port, $seed) = @_;
	my $self = bless { port => PostgreSQL::Test::Cluster::get_free_port() }, $class;

	socketpair $self->{control}, my $control, AF_UNIX, SOCK_STREAM, 0 or die "socketpair: $!\n";
	$_->autoflush(1) for $self->{control}, $control;
	if ((fork // die "fork: $!\n") == 0)
	{
		# Neither the test's handlers nor its END blocks are for this process.
		@SIG{qw(PIPE INT TERM __DIE__)} = qw(IGNORE DEFAULT DEFAULT DEFAULT);
		close $self->{control};
		($own_port, $cloud_port) = ($self->{port}, $port);
		srand($seed // 1);
		eval { serve($control); 1 } or print {*STDERR} "proxy: $@";
		_exit(0);
	}
	$self->faults;
	return $self;
}

sub port { my ($self) = @_; return $self->{port} }

sub order
{
	my ($self, %order) = @_;

	print { $self->{control} } encode_json(\%order), "\n";
	return decode_json(scalar readline $self->{control});
}

# Replaces the faults, cuts the stalled connections, and sets the counts to zero.
sub faults
{
	my ($self, @list) = @_;

	return $self->order(faults => \@list);
}

# Likewise, and cuts all other connections too.
sub cut_all
{
	my ($self, @list) = @_;

	return $self->order(faults => \@list, hang_up => 1);
}

# Counts "faults", the requests of a kind such as "lease", their "lease_bytes", or the "reply_total".
sub count
{
	my ($self, $name) = @_;

	return $self->order->{$name} // 0;
}

1;
