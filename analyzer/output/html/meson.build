fs = import('fs')

page_files = {'HTML': fs.read('page/page.html'), 'STYLE': fs.read('page/page.css')}

# Each page's scripts become one, in this order.
foreach page, names : {
  'report': ['common', 'processes', 'chart', 'parts', 'stacks', 'findings', 'resources', 'memory', 'flame', 'ranks', 'peak', 'main'],
  'comparison': ['common', 'parts', 'comparison'],
}
  scripts = []
  foreach name : names
    scripts += fs.read('page' / name + '.js')
  endforeach
  page_files += {page.to_upper() + '_BODY': fs.read('page' / page + '.html'), page.to_upper() + '_SCRIPT': '\n'.join(scripts)}
endforeach

analyzer_sources += files('comparison.cpp', 'flame.cpp', 'html.cpp', 'page.cpp', 'resources.cpp', 'source.cpp')
analyzer_sources += configure_file(input: 'page_files.hpp.in', output: 'page_files.hpp', configuration: page_files)
