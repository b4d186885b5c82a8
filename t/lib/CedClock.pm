# Gives a cluster a clock of its own, which all its processes see, workers included.
#
#   my $clock = CedClock->new($node);    # restarts the node if it runs
#   $clock->jump(days(400));             # the clock is set; may be negative
#   $clock->pass(days(10));              # the machine runs for so long
#   $clock->boot(to_year(2106));         # it is switched off, and comes up with its clock moved
#   $clock->jump(-$clock->ahead);        # back to the time of the test
#
# From then on, $node->start and $node->restart keep that clock.
package CedClock;

use strict;
use warnings;

use CedTest qw(preload);
use Exporter 'import';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Symbol qw(qualify_to_ref);
use Time::Local qw(timegm_modern);

our @EXPORT_OK = qw(days to_year);

my $folder;
my %clocks;
my $first_uptime = 2e9;

sub days { my ($days) = @_; return int($days * 86_400) }

# The seconds from the true time to 2 January of a year.
sub to_year { my ($year) = @_; return timegm_modern(0, 0, 0, 2, 0, $year) - time }

for my $method (qw(start restart))
{
	my $plain = PostgreSQL::Test::Cluster->can($method);
	my $name = qualify_to_ref($method, 'PostgreSQL::Test::Cluster');
	local $SIG{__WARN__} = sub { };    # of the redefinition

	*{$name} = sub {
		my $clock = $clocks{ $_[0]->name } // return $plain->(@_);
		local $ENV{LD_PRELOAD} = preload('shift_clock');
		local $ENV{SHIFT_CLOCK} = $clock->{file};

		return $plain->(@_);
	};
}

# A node that is not running gets the clock at its next start, so many seconds ahead.
sub new
{
	my ($class, $node, $ahead) = @_;

	$folder //= PostgreSQL::Test::Utils::tempdir;
	my $self = bless { node => $node, file => "$folder/" . $node->name, wall => $ahead // 0 }, $class;

	$clocks{ $node->name } = $self;
	append_to_file($self->{file}, '');
	$self->_reset_uptime;
	$node->restart if -e $node->data_dir . '/postmaster.pid';
	return $self;
}

# An uptime below all earlier ones tells the product that this is another boot.
sub _reset_uptime
{
	my ($self) = @_;

	$self->{uptime} = $first_uptime -= 1e6;
	return $self->_write;
}

sub _write
{
	my ($self) = @_;

	open my $file, '+<:raw', $self->{file} or die "$self->{file}: $!\n";
	print {$file} pack 'q2', @$self{qw(wall uptime)};
	close $file or die "$self->{file}: $!\n";
	return;
}

# Seconds ahead of the true time.
sub ahead { my ($self) = @_; return $self->{wall} }

sub jump
{
	my ($self, $seconds) = @_;

	$self->{wall} += $seconds;
	return $self->_write;
}

sub pass
{
	my ($self, $seconds) = @_;

	$self->{uptime} += $seconds;
	return $self->jump($seconds);
}

sub boot
{
	my ($self, $seconds) = @_;

	$self->{node}->stop;
	$self->{wall} += $seconds;
	$self->_reset_uptime;
	return $self->{node}->start;
}

1;
