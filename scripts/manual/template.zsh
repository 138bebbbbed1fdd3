#compdef braid
# Completion of braid for zsh, made from its --help.

_braid_profiles() {
	local line name profiles=()
	# A name, and then its summary on an indented line.
	for line in ${(f)"$(_call_program profiles $program list-profiles)"}; do
		if [[ $line != ' '* ]]; then
			name=${line%% *}
		elif [[ $name ]]; then
			profiles+=("$name:${line##[ ]#}")
			name=
		fi
	done
	compset -P '*[,+]'
	_describe profile profiles -qS ,
}

_braid() {
	local program=$words[1] launches=0 specifications
	local subcommands=(
		# @COMMANDS@
	)
	if ((CURRENT == 2)) && [[ $PREFIX == -* ]]; then
		_arguments '(-)--help[list the commands]' '(-)--version[print the version]'
		return
	elif ((CURRENT == 2)) || [[ $CURRENT == 3 && $words[2] == help ]]; then
		_describe command subcommands
		return
	fi
	shift words
	((CURRENT--))
	case $words[1] in
	# @OPTIONS@
	*) specifications=('*:file:_files') ;;
	esac

	local dashes=${words[(i)--]}
	if ((launches && dashes < CURRENT)); then
		shift $dashes words
		((CURRENT -= dashes))
		_normal
	else
		_arguments -s -S $specifications '--help[show the options]'
	fi
}

_braid "$@"
