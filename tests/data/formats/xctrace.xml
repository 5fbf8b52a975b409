<?xml version="1.0"?>
<trace-query-result>
<node xpath='//trace-toc[1]/run[1]/data[1]/table[11]'>
<row><sample-time id="1">1000000</sample-time><thread id="2" fmt="main"/><backtrace id="3"><frame id="4" name="shelf&lt;int&gt;::façade()" addr="0x1020"/><frame id="5" name="main" addr="0x1000"/></backtrace></row>
<row><sample-time id="6">2000000</sample-time><thread ref="2"/><backtrace ref="3"/></row>
<row><sample-time id="7">3000000</sample-time><thread ref="2"/><tagged-backtrace id="8"><backtrace id="9"><frame id="10" name="kiln::fire::h0123456789abcdef" addr="0x1040"/><frame ref="5"/></backtrace></tagged-backtrace></row>
<row><sample-time id="11">4000000</sample-time><thread ref="2"/><tagged-backtrace ref="8"/></row>
<row><sample-time id="12">5000000</sample-time><thread ref="2"/><sentinel/></row>
</node></trace-query-result>
