#!/bin/bash
# Prints what nvdisasm makes of cubins, as nvdisasm.txt has it: the GPU's version, the encoding and the text,
# with branch targets made relative. Usage: list.sh CUBIN...
for cubin; do
	nvdisasm -hex -c -ndf "$cubin" | perl -e '
		@lines = <>;
		for (@lines) { push @open, $1 if /^(\S+):$/; if (m{^\s+/\*([0-9a-f]+)\*/}) { $at{$_} = hex $1 for splice @open } }
		for $i (0 .. $#lines) {
			$version = $1 if $lines[$i] =~ /\.target\s+sm_(\d+)/;
			next unless $lines[$i] =~ m{^\s+/\*([0-9a-f]+)\*/\s+(.*?)\s*;\s+/\* 0x(\w+)};
			($pc, $text, $low) = (hex $1, $2, $3);
			($high) = $lines[$i + 1] =~ /0x(\w+)/;
			$text =~ s/`\((\.L_x_\d+)\)/"relative " . ($at{$1} - $pc)/e;
			$text =~ s/\s+/ /g;
			print "$version $low $high $text\n";
		}'
done
