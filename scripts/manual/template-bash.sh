# shellcheck shell=bash
# Completion of braid for bash 4, made from its --help. It needs no bash-completion package.

# _braid_offer PREFIX COMPGEN_ARGUMENT...
_braid_offer() {
	mapfile -t COMPREPLY < <(compgen -P "$1" "${@:2}")
}

# _braid_value KIND WORD
_braid_value() {
	local word=$2 names
	case $1 in
	file | directory)
		compopt -o filenames
		# Readline hands over the word as it was typed, with its backslashes.
		_braid_offer '' -A "$1" -- "${word//\\ / }"
		;;
	command) _braid_offer '' -c -- "$word" ;;
	words\ *) _braid_offer '' -W "${1#words }" -- "$word" ;;
	pid)
		names=(/proc/[0-9]*)
		_braid_offer '' -W "${names[*]#/proc/}" -- "$word"
		;;
	profile)
		local last=${word##*[,+]} program=${COMP_WORDS[0]/#\~/$HOME}
		mapfile -t names < <("$program" list-profiles 2>/dev/null | grep -o '^[a-z][^ ]*')
		_braid_offer "${word%"$last"}" -W "${names[*]}" -- "$last"
		;;
	esac
}

_braid() {
	local word=$2 previous=$3 index name
	local -A takes=()
	local names=(
		# @COMMANDS@
	)
	if ((COMP_CWORD == 1)) || [[ $COMP_CWORD == 2 && $previous == help ]]; then
		[[ $word != -* ]] || names=(--help --version)
		_braid_value "words ${names[*]}" "$word"
		return
	fi
	case ${COMP_WORDS[1]} in
	# @OPTIONS@
	*) takes=([operand]=file) ;;
	esac
	takes[--help]=nothing

	for ((index = 2; index < COMP_CWORD; index++)); do
		[[ ${COMP_WORDS[index]} == -- ]] || continue
		name='file'
		((index + 1 < COMP_CWORD)) || [[ $word == */* ]] || name=${takes[--]:-file}
		_braid_value "$name" "$word"
		return
	done
	# --name=value comes as three words.
	[[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
	[[ $word != = ]] || word=
	if [[ $previous == -* && ${takes[$previous]:-nothing} != nothing ]]; then
		_braid_value "${takes[$previous]}" "$word"
	elif [[ $word != -* && ${takes[operand]:-} ]]; then
		_braid_value file "$word"
	else
		names=()
		for name in "${!takes[@]}"; do
			[[ $name != --?* ]] || names+=("$name")
		done
		_braid_value "words ${names[*]}" "$word"
	fi
}

complete -F _braid braid
